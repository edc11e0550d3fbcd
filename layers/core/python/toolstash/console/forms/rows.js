// Controls for lists and objects, edited a row at a time. A row that nobody touches keeps its value.

import { h, live } from "../core/dom.js";
import { capital } from "../core/format.js";
import { asText, isNumber, isObject } from "../core/json.js";
import { button, iconButton } from "../ui/buttons.js";
import { icon } from "../ui/icons.js";
import { anyText, choice, code, json, number, readJson } from "./controls.js";
import { clearErrors, hasRefusedText, judge, showInvalidInputs } from "./errors.js";

/** `cells(item, change)` draws a row. With `nameOf`, the first boxes of the rows must all differ. */
export function rows({ noun, blank, cells, nameOf, look = "plain" }) {
  return (items = [], change) => {
    const values = new Map();
    const list = h(`div.row-list.${look}`);
    const publish = () => {
      labelRows(values, nameOf);
      change([...values.values()]);
    };
    const append = (item) => {
      const update = (changed) => {
        values.set(row, changed);
        publish();
      };
      const drop = () => {
        values.delete(row);
        row.remove();
        add.focus();
        publish();
      };
      const row = h(
        "div.row",
        h("div.cells", cells(item, update)),
        iconButton("close", `Remove ${noun}`, drop),
      );
      values.set(row, item);
      return list.appendChild(row);
    };
    const addBlank = () => {
      append(blank()).querySelector("input").focus();
      publish();
    };
    const add = button([icon("plus"), `Add ${noun}`], addBlank, { look: "small" });
    items.forEach(append);
    labelRows(values, nameOf);
    return h("div.rows", list, add);
  };
}

/** Gives each row the step by which the server's errors name it, and refuses a name used twice. */
function labelRows(values, nameOf) {
  const seen = new Set();
  for (const [index, [row, item]] of [...values].entries()) {
    const step = nameOf ? nameOf(item) : index;
    row.dataset.step = step;
    const refusal = step && seen.has(step) ? `${step} is listed twice.` : undefined;
    if (nameOf) judge(row.querySelector("input, textarea"), "unique", refusal);
    seen.add(step);
  }
}

export const strings = (noun, placeholder) =>
  rows({
    noun,
    blank: () => "",
    cells: (item, update) =>
      code({ label: capital(noun), required: true, placeholder })(item, (typed = "") => update(typed)),
  });

/**
 * A list of text where absent and empty mean opposite things, so the choice between them is spelled out.
 * Without `empty`, the list can only be absent or have items.
 */
export function stringsIfAny(noun, placeholder, { label, absent, listed: some, empty }) {
  const modes = Object.entries({ absent, listed: some, empty }).filter(([, words]) => words);
  return (value, change) => {
    let mode = !value ? "absent" : value.length ? "listed" : "empty";
    let listed = value?.length ? value : [""];
    const edit = (edited) => {
      listed = edited.length ? edited : [""];
      if (edited.length) change(edited);
      else switchTo((select.value = "absent"));
    };
    const list = live("div", () => mode === "listed" && strings(noun, placeholder)(listed, edit));
    const switchTo = (chosen) => {
      mode = chosen;
      change({ listed, empty: [] }[mode]);
      list.redraw();
    };
    const select = choice(modes, { label })(mode, switchTo);
    return h("div.stack.tight", select, list);
  };
}

/** The globs that narrow a key or a sign-in. */
export const toolGlobs = stringsIfAny("pattern", "get_*", {
  label: "Which tools",
  absent: "All tools",
  listed: "Those that match a pattern",
  empty: "None",
});

/** An object, as rows of name and value. */
export function members(noun, { valueControl, placeholders = [] } = {}) {
  const control = valueControl ?? plainValue(code, `${capital(noun)} value`, placeholders[1]);
  const nameControl = code({
    label: `${capital(noun)} name`,
    required: true,
    placeholder: placeholders[0] ?? "Name",
  });
  const cells = ([name, value], update) => [
    nameControl(name, (typed = "") => update([(name = typed), value])),
    control(value, (typed) => update([name, (value = typed)])),
  ];
  const pairs = rows({ noun, cells, blank: () => ["", ""], nameOf: ([name]) => name, look: "pairs" });
  return (object, change) => pairs(Object.entries(object ?? {}), (all) => change(Object.fromEntries(all)));
}

/** As `members`, where each value may be of any JSON type. */
export const typedMembers = (noun) => members(noun, { valueControl: anyValue(capital(noun)) });

const plainValue =
  (box, label, placeholder = "Value") =>
  (value, change) =>
    box({ label, placeholder })(value, (typed = "") => change(typed));

const TYPES = { text: "Text", number: "Number", boolean: "True or false", json: "JSON" };

function anyValue(noun) {
  const label = `${noun} value`;
  const controls = {
    text: plainValue(
      (options) => anyText({ class: "one-line mono", spellcheck: "false", ...options }),
      label,
    ),
    number: number({ label, required: true }),
    boolean: choice([true, false], { label }),
    json: code({ label, required: true, read: readJson, show: JSON.stringify }),
  };
  return (value, change) => {
    let type = typeOf(value);
    const input = live("div", () => controls[type](value, (typed) => change((value = typed))));
    const retype = (chosen) => {
      type = chosen;
      change((value = converted(value, type)));
      input.redraw();
    };
    return h("div.any-value", choice(Object.entries(TYPES), { label: `${noun} type` })(type, retype), input);
  };
}

function typeOf(value) {
  if (typeof value === "string") return "text";
  if (typeof value === "boolean") return "boolean";
  return isNumber(value) ? "number" : "json";
}

function converted(value, type) {
  if (type === "text") return asText(value);
  if (type === "boolean") return value !== "false";
  if (type === "json") return value === "" ? undefined : value;
  return /^-?(0|[1-9]\d*)(\.\d+)?$/.test(asText(value)) ? readJson(asText(value)) : undefined;
}

/** A control with a switch to raw JSON, which is also where a value goes that the control can't show. */
export function orJson(control, { fits = isObject, raw = json, label = "JSON", back = "rows" } = {}) {
  return (value, change) => {
    const canShow = () => value === undefined || fits(value);
    let isRaw = !canShow();
    const update = (changed) => {
      change((value = changed));
      switcher.hidden = isRaw && !canShow();
    };
    const editor = live("div", () => (isRaw ? raw({ label }) : control)(value, update));
    const flip = () => {
      // Switching would throw away text that isn't a value yet, or one of two rows with the same name.
      clearErrors(editor.closest(".field"));
      if (hasRefusedText(editor)) return showInvalidInputs(editor);
      isRaw = !isRaw;
      switcher.textContent = `Edit as ${isRaw ? back : label}`;
      return editor.redraw();
    };
    const switcher = button(`Edit as ${isRaw ? back : label}`, flip, { look: "link" });
    switcher.hidden = isRaw;
    return h("div.or-json", switcher, editor);
  };
}
