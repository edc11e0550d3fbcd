// The choice of environment, account and person, remembered for each agent while the tab is open.

import { h } from "../core/dom.js";
import { choice, code, insist } from "./controls.js";
import { Draft } from "./draft.js";
import { field } from "./form.js";

export const LEVELS = ["environment", "account", "person"];

export function scopePart(options) {
  const read = (part) => {
    insist(/^[ -~]{1,256}$/.test(part), "Use up to 256 printable ASCII characters.");
    return part.trim() || undefined;
  };
  return code({ read, ...options });
}

export function scopePicker(agent, after) {
  const storageKey = `toolstash.scope.${agent.name}`;
  const saved = JSON.parse(sessionStorage.getItem(storageKey)) ?? {};
  if (!agent.environments.includes(saved.environment)) saved.environment = agent.environments[0];
  const draft = new Draft(saved);
  draft.addEventListener("change", () => sessionStorage.setItem(storageKey, JSON.stringify(draft.value)));
  const element = h(
    "div.scope",
    { onchange: after },
    field(draft, "environment", "Environment", choice(agent.environments)),
    field(draft, "account", "Account", scopePart({ placeholder: "default" })),
    field(draft, "person", "Person", scopePart({ placeholder: "default" })),
  );
  return { element, value: () => ({ account: "default", person: "default", ...draft.value }) };
}
