// Keeps a page from being left, by whatever way, while that would lose edits or hide how a save ends.

import { confirmDiscard } from "../ui/dialog.js";
import { toast } from "../ui/toast.js";

const isSaving = () => [...document.forms].some((form) => form.isSaving?.());

export const hasWorkToLose = () => isSaving() || [...document.forms].some((form) => form.isUnsaved?.());

export async function mayLeave() {
  if (!hasWorkToLose()) return true;
  if (isSaving()) {
    toast("This is still being sent. Try again when it has ended.", "warn");
    return false;
  }
  return Boolean(await confirmDiscard("Leave without saving?", "Your changes on this page will be lost."));
}
