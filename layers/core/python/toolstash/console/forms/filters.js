import { emptyState, loader } from "../ui/layout.js";
import { clearErrors, showInvalidInputs } from "./errors.js";

/** Shows what `draw` fetches for the boxes in `filters`, and nothing while one of them is wrong. */
export function filtered(filters, draw) {
  const results = loader(async () => {
    clearErrors(filters);
    if (!showInvalidInputs(filters)) return draw();
    return emptyState("alert", "Nothing is shown", "Correct the marked box first.");
  });
  filters.addEventListener("change", results.reload);
  return results;
}
