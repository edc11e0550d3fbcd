// Native modal dialogs, which keep the focus inside.
// Escape closes one, unless its form is being sent. It asks first if that would lose something.

import { h, uniqueId } from "../core/dom.js";
import { Abandoned, form, submitButton } from "../forms/form.js";
import { button } from "./buttons.js";

/**
 * `draw(close)` gives the content. Resolves, once closed, to what `close` was given. With `guardsWork`, closing
 * it loses edits on the page behind.
 */
export function openDialog({ title, about, wide, guardsWork }, draw) {
  const { promise, resolve } = Promise.withResolvers();
  const id = uniqueId();
  const close = (answer) => {
    resolve(answer);
    dialog.close();
  };
  const onclose = () => {
    resolve();
    dialog.remove();
  };
  const header = h("header", h("h2", { id }, title), about && h("p.muted", about));
  const dialog = h("dialog", { "aria-labelledby": id, class: wide && "wide", onclose }, header, draw(close));
  // Cancelling the `cancel` event isn't enough: a second Escape closes the dialog regardless.
  new MutationObserver(() => {
    dialog.closedBy = dialog.querySelector("form[aria-busy]") ? "none" : "closerequest";
  }).observe(dialog, { subtree: true, attributeFilter: ["aria-busy"] });
  dialog.oncancel = () => dialog.closedBy !== "none";
  dialog.onkeydown = async (event) => {
    const hasWork = guardsWork || dialog.querySelector("form")?.isUnsaved?.();
    if (event.key !== "Escape" || !hasWork || dialog.closedBy === "none") return;
    event.preventDefault();
    if (await confirmDiscard("Close without saving?", "What you have entered will be lost.")) close();
  };
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

export const viewDialog = (options, ...content) =>
  openDialog(options, (close) => [
    h("div.dialog-body.stack", content),
    h(
      "footer",
      button("Close", () => close()),
    ),
  ]);

/** Stays open, showing the errors, until `submit` succeeds. Resolves to undefined if cancelled. */
export function formDialog(
  { submit, verb, danger, cancel = "Cancel", aside, errorRoot, isChanged, ...rest },
  ...fields
) {
  return openDialog(rest, (close) =>
    form(
      { errorRoot, isChanged, submit: async () => close((await submit?.()) ?? true) },
      h("div.dialog-body.stack", fields),
      h(
        "footer",
        aside,
        button(cancel, () => close()),
        submitButton(verb, danger && "destructive"),
      ),
    ),
  );
}

export const confirmDialog = (options, ...content) => formDialog({ danger: true, ...options }, content);

export const confirmDelete = (noun, name, submit, warning, ...fields) =>
  confirmDialog({ title: `Delete ${name}?`, verb: `Delete ${noun}`, submit }, h("p", warning), fields);

export const confirmDiscard = (title, warning) =>
  confirmDialog({ title, verb: "Discard changes", cancel: "Keep editing" }, h("p", warning));

/** For use in another form's `submit`, which a refusal leaves as it is. */
export async function confirmOrAbandon(question, ...warning) {
  if (!(await confirmDialog(question, h("p", warning)))) throw new Abandoned();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
