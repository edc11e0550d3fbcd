// Controls for single values. Each is `(value, change) => element`, and reports an empty box as undefined.

import { h, live, uniqueId } from "../core/dom.js";
import { asText, isNumber, isObject, parse, pretty, repeatedName } from "../core/json.js";
import { judge } from "./errors.js";
import { checkbox } from "./form.js";

const NAME = /^[A-Za-z_][A-Za-z0-9_-]{0,63}$/;
const NAME_RULE = "Use up to 64 letters, digits, _ and -, starting with a letter or _.";

/** A box whose text `read` turns into a value. What `read` throws is shown when the form is sent. */
function typed(selector, { read = (text) => text, show = asText, label, ...attributes } = {}) {
  return (value, change) => {
    const oninput = () => {
      try {
        change(input.value === "" ? undefined : read(input.value));
        judge(input, "readable");
      } catch (error) {
        judge(input, "readable", error.message);
      }
    };
    const shown = value === undefined ? "" : show(value);
    // An <input> would drop the line breaks.
    const roomy = /[\r\n]/.test(shown) ? selector.replace(/^input/, "textarea") : selector;
    const input = h(roomy, { ...attributes, "aria-label": label, value: shown, oninput });
    return input;
  };
}

export function insist(condition, message) {
  if (!condition) throw new Error(message);
}

export const text = (options) => typed("input", options);
export const prose = (options) => typed("textarea", options);
export const verbatim = (options) => typed("input.mono", { spellcheck: "false", ...options });
/** Text of the user's own, in a box that keeps pasted line breaks. Enter sends the form; Shift+Enter doesn't. */
export function anyText(options) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  return typed("textarea.one-line", { rows: 1, onkeydown, ...options });
}

/** For names, URLs and expressions, where spaces at the ends come from pasting and mean nothing. */
export const code = ({ read = (trimmed) => trimmed, ...options } = {}) =>
  verbatim({ ...options, read: (pasted) => (pasted.trim() ? read(pasted.trim()) : undefined) });
export const source = (options) => typed("textarea.mono.tall", { spellcheck: "false", ...options });

export function name({ taken = [], ...options } = {}) {
  const read = (typedName) => {
    insist(NAME.test(typedName), NAME_RULE);
    insist(!taken.includes(typedName), "That name is taken.");
    return typedName;
  };
  return code({ required: true, read, ...options });
}

/** The box for the name of something new, which goes in its URL and not in its draft. */
export function newName(taken, placeholder) {
  const box = name({ taken, placeholder })(undefined, (typedName) => (box.chosen = typedName));
  return box;
}

/** Not `type=number`, which rounds big integers. */
export const number = (options) => typed("input", { inputmode: "decimal", read: readNumber, ...options });

export function readNumber(typedNumber) {
  const spelled = typedNumber.trim().replace(/^(-?)\./, "$10.");
  insist(/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(spelled), "Enter a number, such as 60 or 0.5.");
  return parse(spelled);
}

/** A time in the browser's zone, as ISO text. */
export function time(options) {
  const show = (iso) => {
    const moment = new Date(iso);
    return new Date(moment - moment.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16) ?? "";
  };
  const read = (local) => new Date(local).toISOString();
  return typed("input", { type: "datetime-local", read, show, ...options });
}

export function readJson(typedJson) {
  let value;
  try {
    value = parse(typedJson);
  } catch (error) {
    throw new Error(`This is not valid JSON. ${error.message}`);
  }
  const repeated = repeatedName(typedJson);
  insist(!repeated, `${repeated} is listed twice.`);
  return value;
}

export const json = (options) => source({ read: readJson, show: pretty, ...options });

export function jsonObject(options) {
  const read = (typedJson) => {
    const value = readJson(typedJson);
    insist(isObject(value), "Enter a JSON object, in braces.");
    return value;
  };
  return json({ read, ...options });
}

/** Options are values or `[value, label]`. A current value that isn't among them is offered too. */
export function choice(options, { label, ...attributes } = {}) {
  return (value, change) => {
    const pairs = options.map((option) => (Array.isArray(option) ? option : [option, asText(option)]));
    const indexOf = () => pairs.findIndex(([each]) => isSameChoice(each, value));
    if (indexOf() < 0) pairs.unshift([value, value === undefined ? "Choose…" : asText(value)]);
    const select = h(
      "select",
      { ...attributes, "aria-label": label, onchange: () => change(pairs[select.selectedIndex][0]) },
      pairs.map(([each, shown]) => h("option", { value: asText(each) }, shown)),
    );
    select.selectedIndex = indexOf();
    return select;
  };
}

/** A choice whose last option, `other`, opens `box` for a value that isn't listed. Options are pairs. */
export function choiceOr(options, { label, other }, box) {
  const OTHER = { other };
  return (value, change) => {
    let isOther = !options.some(([each]) => each === value);
    const unlisted = live("div.unlisted", () => isOther && box(value, change));
    const choose = (chosen) => {
      isOther = chosen === OTHER;
      change((value = isOther ? undefined : chosen));
      unlisted.redraw().querySelector("input")?.focus();
    };
    return h(
      "div",
      choice([...options, [OTHER, other]], { label })(isOther ? OTHER : value, choose),
      unlisted,
    );
  };
}

const isSameChoice = (one, other) =>
  isNumber(one) && isNumber(other) ? `${one}` === `${other}` : one === other;

/** Radio buttons in a strip, from `[value, label]`. */
export function segments(options, label) {
  return (value, change) => {
    const group = uniqueId();
    const segment = ([each, shown]) =>
      h(
        "label",
        h("input", { type: "radio", name: group, checked: each === value, onchange: () => change(each) }),
        shown,
      );
    return h("div.segments", { role: "radiogroup", "aria-label": label }, options.map(segment));
  };
}

/** Any number of `options`, as a list that keeps its order. */
export function several(options, whenNone) {
  return (value = [], change) => {
    let chosen = value;
    const box = (option) =>
      checkbox(option, chosen.includes(option), (checked) => {
        chosen = checked ? [...chosen, option] : chosen.filter((each) => each !== option);
        change(chosen);
      });
    const all = [...new Set([...options, ...value])];
    return all.length ? h("div.several", all.map(box)) : h("p.muted", whenNone);
  };
}
