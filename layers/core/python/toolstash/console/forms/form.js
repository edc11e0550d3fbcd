// Forms, and the fields that tie a control to one path of a draft.

import { h, live, uniqueId } from "../core/dom.js";
import { whileBusy } from "../ui/buttons.js";
import { clearErrors, hasRefusedText, showInvalidInputs, showProblem } from "./errors.js";

/** Thrown by a form's `submit` to leave the form as it is, with nothing to report. */
export class Abandoned extends Error {}

/**
 * A form that saves something. It is locked while it is sent, so nothing can be typed or cancelled that the
 * outcome would overrule. `errorRoot()` is where its draft sits in the paths of the server's errors.
 * Without `isChanged()`, any input counts as a change.
 */
export function form({ isChanged, ...options }, ...content) {
  let isTouched = false;
  const fields = h("fieldset", { role: "none", oninput: () => (isTouched = true) }, content);
  const whileLocked = async (work) => {
    const focused = document.activeElement;
    fields.disabled = true;
    try {
      await work();
    } finally {
      fields.disabled = false;
      if (fields.contains(focused)) focused.focus({ preventScroll: true });
    }
  };
  const element = plainForm({ ...options, submit: () => whileLocked(options.submit) }, fields);
  element.whileLocked = whileLocked;
  element.isSaving = () => fields.disabled;
  // Text that isn't a value yet has reached no draft.
  element.isUnsaved = () => (isChanged?.() ?? isTouched) || hasRefusedText(element);
  return element;
}

/** A form that only asks for something, so it may be changed or left at any time. */
export function plainForm({ submit, errorRoot = () => [] }, ...content) {
  const attempt = async (work = submit) => {
    clearErrors(element);
    if (showInvalidInputs(element)) return;
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Abandoned)) showProblem(element, error, errorRoot());
    }
  };
  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(element, attempt);
  };
  const oninput = ({ target }) => clearErrors(target.closest(".field") ?? target);
  const element = h("form", { novalidate: true, autocomplete: "off", onsubmit, oninput }, content);
  // For other work on the form's input, whose errors belong beside the same fields.
  element.attempt = attempt;
  return element;
}

export const submitButton = (label, look) =>
  h(`button.button.${look || "primary"}`, { type: "submit" }, label);

/** A control is a function `(value, change) => element`. `after` runs on each change. */
export function field(draft, path, label, control, { hint, fallback, after } = {}) {
  const input = control(draft.get(path) ?? fallback, (value) => {
    draft.set(path, value, fallback);
    after?.();
  });
  return labelled(label, input, { hint, path });
}

/** The server's errors find it by its `path` in the draft or, inside a row, by its `step`. */
export function labelled(label, input, { hint, path, step } = {}) {
  const [id, hintId] = [uniqueId(), uniqueId()];
  if (hint) input.setAttribute("aria-describedby", hintId);
  const isSingle = input.matches("input, select, textarea");
  if (isSingle) input.id = id;
  else Object.assign(input, { role: "group", ariaLabel: label });
  const caption = isSingle ? h("label.label", { for: id }, label) : h("span.label", label);
  const place = { "data-path": path, "data-step": step };
  return h("div.field", place, caption, input, hint && h("p.hint", { id: hintId }, hint));
}

export function toggle(draft, path, label, { hint, fallback = false } = {}) {
  const change = (checked) => draft.set(path, checked, fallback);
  return checkbox(label, draft.get(path) ?? fallback, change, { hint, path });
}

/** A checkbox for whether the object at `path` is there. Ticking it again brings back what it held. */
export function optional(draft, path, label, fields, options) {
  let whileOff = {};
  const settings = live("div.stack.indented", () => draft.get(path) && fields());
  const flip = (isOn) => {
    if (!isOn) whileOff = draft.get(path);
    draft.set(path, isOn ? whileOff : undefined);
    settings.redraw();
  };
  return [checkbox(label, Boolean(draft.get(path)), flip, { ...options, path }), settings];
}

/** Fields that few need. They start folded away, unless one of `paths` is set. */
export function folded(draft, title, paths, ...fields) {
  const open = paths.some((path) => draft.get(path) != null);
  return h("details.folded", { open }, h("summary", title), h("div.stack", fields));
}

export function checkbox(label, checked, change, { hint, path, ...attributes } = {}) {
  const hintId = hint && uniqueId();
  const onchange = () => change(input.checked);
  const input = h("input", {
    ...attributes,
    type: "checkbox",
    checked,
    onchange,
    "aria-describedby": hintId,
  });
  return h(
    "div.field.checkbox",
    { "data-path": path },
    h("label", input, h("span", label)),
    hint && h("p.hint", { id: hintId }, hint),
  );
}

export const sideBySide = (...fields) => h("div.side-by-side", fields);
