// The choice of environment, account and person, remembered for each agent while the tab is open.

import { h } from "../core/dom.js";
import { choice, choiceOr, code, insist } from "./controls.js";
import { Draft } from "./draft.js";
import { field } from "./form.js";

export const LEVELS = ["environment", "account", "person"];

/** As much of a scope as everyone at that level has in common. */
export const scopeAt = (scope, per) =>
  Object.fromEntries(LEVELS.slice(0, LEVELS.indexOf(per) + 1).map((level) => [level, scope[level]]));

export function scopePart(options) {
  const read = (part) => {
    insist(/^[^\p{Cc}\p{Cs}]{1,256}$/u.test(part), "Use up to 256 characters, and no control characters.");
    return part;
  };
  return code({ read, ...options });
}

/** One of `environments`, or one that was removed, whose history is still there. `first` are pairs. */
export const anyEnvironment = (environments, { first = [], required } = {}) =>
  choiceOr(
    [...first, ...environments.map((name) => [name, name])],
    { label: "Environment", other: "A removed one…" },
    code({ label: "Removed environment", placeholder: "Its name", required }),
  );

/** Text that isn't ASCII can't stand in a header as it is. Nor can text that looks encoded already. */
export function scopeHeaders(scope) {
  const encoded = (text) => `=?base64?${btoa(String.fromCharCode(...new TextEncoder().encode(text)))}?=`;
  const written = (text) => (/[^ -~]|^=\?base64\?/.test(text) ? encoded(text) : text);
  return Object.fromEntries(LEVELS.map((level) => [`Toolstash-${level}`, written(scope[level])]));
}

export function scopePicker(agent) {
  const storageKey = `toolstash.scope.${agent.name}`;
  const saved = JSON.parse(sessionStorage.getItem(storageKey)) ?? {};
  if (!agent.environments.includes(saved.environment)) saved.environment = agent.environments[0];
  const draft = new Draft(saved);
  draft.addEventListener("change", () => sessionStorage.setItem(storageKey, JSON.stringify(draft.value)));
  const element = h(
    "div.scope",
    field(draft, "environment", "Environment", choice(agent.environments)),
    field(draft, "account", "Account", scopePart({ placeholder: "default" })),
    field(draft, "person", "Person", scopePart({ placeholder: "default" })),
  );
  return { element, value: () => ({ account: "default", person: "default", ...draft.value }) };
}
