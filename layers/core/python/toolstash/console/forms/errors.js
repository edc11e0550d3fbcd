// Puts each error beside the field that it is about.

import { h, uniqueId, withCode } from "../core/dom.js";
import { notice } from "../ui/layout.js";

const INPUTS = "input, select, textarea";
const refusals = new WeakMap();

/** Refuses an input's text, or with no message accepts it. Each `rule` keeps its own verdict. */
export function judge(input, rule, message) {
  refusals.set(input, { ...refusals.get(input), [rule]: message });
  input.setCustomValidity(Object.values(refusals.get(input)).find(Boolean) ?? "");
}

export const hasRefusedText = (container) =>
  [...container.querySelectorAll(INPUTS)].some((input) => input.validity.customError);

export function clearErrors(container) {
  for (const message of container.querySelectorAll(".field-error, .form-error")) message.remove();
  for (const input of container.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.removeAttribute("aria-errormessage");
  }
}

/** Shows what the browser can tell is wrong, and says whether there was anything. */
export function showInvalidInputs(container) {
  const invalid = [...container.querySelectorAll(INPUTS)].filter((input) => !input.validity.valid);
  for (const input of invalid) mark(input.closest(".field"), input, complaint(input));
  invalid[0]?.focus();
  return invalid.length > 0;
}

export function showProblem(form, problem, root) {
  const errors = problem.errors ?? [];
  const elsewhere = errors.filter((error) => !showBesideField(form, error, root));
  form.querySelector("[aria-invalid]")?.focus();
  if (errors.length && !elsewhere.length) return;
  const lines = elsewhere.map(({ place, message }) =>
    h("p", place ? [h("code", place), ": "] : null, withCode(message)),
  );
  const summary = h("div.form-error", notice("bad", lines.length ? lines : withCode(problem.message)));
  (form.querySelector(".dialog-body") ?? form).prepend(summary);
  summary.scrollIntoView({ block: "center" });
}

function complaint(input) {
  if (input.validity.valueMissing) return `${input.ariaLabel ?? input.labels[0].textContent} is required.`;
  return input.validationMessage;
}

/** Picks the field whose path is the longest start of the error's. */
function showBesideField(form, { path, message }, root) {
  if (!root.every((step, index) => step === path[index])) return false;
  const fields = [...form.querySelectorAll("[data-path]")];
  for (let length = path.length; length > root.length; length--) {
    const wanted = path.slice(root.length, length).join(".");
    const field = fields.find((each) => each.dataset.path === wanted);
    if (!field) continue;
    const inside = path.slice(length);
    const part = inside.reduce(partAt, field);
    const where = inside.map((step) => (typeof step === "number" ? `Row ${step + 1}` : step)).join(" › ");
    mark(part.closest(".field"), part.querySelector(INPUTS), where ? `${where}: ${message}` : message);
    return true;
  }
  return false;
}

/** The row or box directly inside `outer` that the step names. A step that has none is passed over. */
function partAt(outer, step) {
  const isOwn = (part) => part.parentElement.closest("[data-step], [data-path]") === outer;
  const parts = [...outer.querySelectorAll("[data-step]")];
  return parts.find((part) => part.dataset.step === String(step) && isOwn(part)) ?? outer;
}

function mark(field, input, message) {
  const id = uniqueId();
  const error = h("p.field-error", { id, role: "alert" }, withCode(message));
  field.insertBefore(error, field.querySelector(":scope > .hint"));
  for (let outer = field; (outer = outer.parentElement.closest("details"));) outer.open = true;
  input?.setAttribute("aria-invalid", "true");
  input?.setAttribute("aria-errormessage", id);
}
