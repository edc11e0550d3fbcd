// A page-long form over a stored definition, with a bar to save or discard the changes.

import { h, live } from "../core/dom.js";
import { button } from "../ui/buttons.js";
import { toast } from "../ui/toast.js";
import { Draft } from "./draft.js";
import { form, submitButton } from "./form.js";
import { keepResultsOption, load, save } from "./saving.js";

/**
 * `fields(draft)` draws the form. After a save or a discard it starts afresh from what is stored, once
 * `onRestart(stored)` has fetched whatever else the fields show. Each of `trials` is
 * `{ label, isOffered(draft), run(value) }`, for a button that tries the unsaved value.
 */
export function editor(loaded, { fields, errorRoot, onChange, beforeSave, onRestart, trials = [] }) {
  const restart = async (latest) => {
    loaded = latest;
    try {
      await onRestart?.(loaded.body);
    } catch (error) {
      toast(`The page may be out of date. ${error.message}`, "warn");
    }
    element.redraw().querySelector("[type=submit]").focus({ preventScroll: true });
  };
  const element = live("div", () => {
    const draft = new Draft(loaded.body);
    const tryOut = trials.map(({ label, run }) => button(label, () => page.attempt(() => run(draft.value))));
    const bar = saveBar(() => page.whileLocked(async () => restart(await load(loaded.url))), tryOut);
    const submit = async () => {
      await beforeSave?.(draft);
      const saved = await save(loaded, draft.value, bar.keepsResults());
      toast("Saved.");
      await restart(saved);
    };
    const page = form({ submit, errorRoot, isChanged: () => draft.isChanged }, fields(draft), bar.element);
    const showChanges = () => {
      bar.showUnsaved(page.isUnsaved());
      trials.forEach(
        ({ isOffered }, index) => (tryOut[index].hidden = !(draft.isChanged && isOffered(draft))),
      );
      onChange?.(page.isUnsaved(), draft);
    };
    draft.addEventListener("change", showChanges);
    // Removing a row is a click, and may take refused text with it.
    for (const event of ["input", "click"]) page.addEventListener(event, showChanges);
    showChanges();
    return page;
  });
  return element;
}

function saveBar(discard, tryOut) {
  const keep = keepResultsOption();
  const pending = h("div.inline.pending", h("span.muted", "Unsaved changes"), keep);
  const undo = button("Discard", discard);
  const element = h("div.save-bar", pending, h("div.inline", undo, tryOut, submitButton("Save changes")));
  return {
    element,
    keepsResults: () => keep.checked,
    showUnsaved(isUnsaved) {
      pending.hidden = undo.hidden = !isUnsaved;
      element.classList.toggle("at-rest", !isUnsaved);
    },
  };
}
