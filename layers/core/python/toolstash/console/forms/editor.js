// A page-long form over a stored definition, with a bar to save or discard the changes.

import { h, live } from "../core/dom.js";
import { watchEdits } from "../core/routes.js";
import { button, toast } from "../ui/buttons.js";
import { Draft } from "./draft.js";
import { form, submitButton } from "./form.js";
import { keepResultsOption, save } from "./saving.js";

/** `fields(draft)` draws the form, which starts afresh after each save. */
export function editor(loaded, { fields, errorRoot, onChange, beforeSave, onSave }) {
  const restart = () => element.redraw().querySelector("[type=submit]").focus({ preventScroll: true });
  const element = live("div", () => {
    const draft = new Draft(loaded.body);
    const bar = saveBar(restart);
    const submit = async () => {
      await beforeSave?.(draft);
      loaded = await save(loaded, draft.value, bar.keepsResults());
      toast("Saved.");
      restart();
      await onSave(loaded.body);
    };
    const showChanges = () => {
      bar.showUnsaved(draft.isChanged);
      onChange?.(draft);
    };
    draft.addEventListener("change", showChanges);
    showChanges();
    const page = form({ submit, errorRoot }, fields(draft), bar.element);
    watchEdits(() => page.isConnected && draft.isChanged);
    return page;
  });
  return element;
}

function saveBar(discard) {
  const keep = keepResultsOption();
  const pending = h("div.inline.pending", h("span.muted", "Unsaved changes"), keep);
  const undo = button("Discard", discard);
  const element = h("div.save-bar", pending, h("div.inline", undo, submitButton("Save changes")));
  return {
    element,
    keepsResults: () => keep.checked,
    showUnsaved(isUnsaved) {
      pending.hidden = undo.hidden = !isUnsaved;
      element.classList.toggle("at-rest", !isUnsaved);
    },
  };
}
