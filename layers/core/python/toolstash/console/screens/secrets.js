import { list, remove, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { scopeText } from "../core/format.js";
import { choice, prose, source } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { field, sideBySide, toggle } from "../forms/form.js";
import { partButtons } from "../forms/parts.js";
import { LEVELS, scopeAt, scopePart } from "../forms/scope.js";
import { button, rowButton } from "../ui/buttons.js";
import { confirmDialog, confirmOrAbandon, formDialog } from "../ui/dialog.js";
import { badge, card, emptyCard, none, padded, pageHeader, when } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const SECRET = {
  section: "secrets",
  noun: "secret",
  verb: "Declare",
  example: "api_key",
  fields,
  beforeSave: confirmNewLevel,
  whenDeleted: "All of its values go with it, in every scope. This can't be undone.",
};

export default async function secrets({ agent, thenReload }) {
  const all = await list(agent.url("secrets"));
  const about = "Write-only: a value is stored encrypted, and nobody can read it back.";
  const advice = ["Declare one, set its value, then use it in a tool as ", h("code", "${secret:name}"), "."];
  return [
    pageHeader({ title: "Secrets", about }, partButtons(agent, thenReload, SECRET).create()),
    all.map((secret) => secretCard(agent, secret, thenReload)),
    !all.length && emptyCard("secrets", "No secrets yet", advice),
  ];
}

function secretCard(agent, secret, thenReload) {
  const { name, per, description, redact } = secret;
  const actions = h(
    "div.inline",
    button("Set value", thenReload(setValue, agent, secret), { name: `Set value of ${name}` }),
    partButtons(agent, thenReload, SECRET).editAndDelete(name),
  );
  const about = [`One value per ${per}`, !redact && ", not redacted", ". ", description];
  return card({ title: name, about, actions }, valueTable(agent, secret, thenReload));
}

function valueTable(agent, secret, thenReload) {
  const scopes = scopesOf(agent, secret);
  if (!scopes.length)
    return padded(h("p.muted", `Not set for any ${secret.per} yet. Calls that need it fail.`));
  const actions = (scope) => {
    const subject = `${secret.name} in ${scopeText(scope)}`;
    return [
      rowButton(scope.updated_at ? "Replace" : "Set", subject, thenReload(setValue, agent, secret, scope)),
      scope.updated_at && rowButton("Unset", subject, thenReload(unset, agent, secret.name, scope)),
    ];
  };
  const columns = [
    ["Scope", scopeText, "wide"],
    ["Value", (scope) => (scope.updated_at ? badge("Set", "good") : badge("Not set", "warn")), "short"],
    ["Updated", (scope) => (scope.updated_at ? when(scope.updated_at) : none()), "short"],
    ["Actions", actions, "actions"],
  ];
  return table(columns, scopes);
}

/** Environments are known, so those without a value can be listed too. */
function scopesOf(agent, { per, set }) {
  if (per !== "environment") return set;
  return agent.environments.map(
    (environment) => set.find((each) => each.environment === environment) ?? { environment },
  );
}

function fields(draft) {
  return [
    field(draft, "description", "Description", prose()),
    field(draft, "per", "One value per", choice(LEVELS), {
      fallback: "environment",
      hint: "A value is set at exactly this level, with no fallback. Changing it drops the values.",
    }),
    toggle(draft, "redact", "Redact it from results and errors", {
      fallback: true,
      hint: "Its values then need 8 characters or more. Turn this off only for something like a host name.",
    }),
  ];
}

async function confirmNewLevel(name, { original, value }) {
  if ((original.per ?? "environment") === (value.per ?? "environment")) return;
  const question = { title: `Drop the values of ${name}?`, verb: "Drop values and save" };
  const warning = "They were set at the old level. Calls that need it fail until it is set again.";
  await confirmOrAbandon(question, warning);
}

// A value copied from a file or a terminal brings along a line break, which no header can hold.
const withoutLastNewline = (pasted) => pasted.replace(/\n+$/, "");

function setValue(agent, { name, per, description }, scope = { environment: agent.environments[0] }) {
  const draft = new Draft(scopeAt(scope, per));
  const submit = async () => {
    await request("PUT", agent.url("secrets", name), { body: draft.value });
    toast(`Set ${name}.`);
  };
  return formDialog(
    { title: `Set ${name}`, about: description, verb: "Set value", submit },
    sideBySide(
      field(draft, "environment", "Environment", choice(agent.environments)),
      per !== "environment" && field(draft, "account", "Account", scopePart({ required: true })),
      per === "person" && field(draft, "person", "Person", scopePart({ required: true })),
    ),
    field(
      draft,
      "value",
      "Value",
      source({ required: true, class: "mono concealed", read: withoutLastNewline }),
      { hint: "It replaces any value in this scope, and drops the results that were made with the old one." },
    ),
  );
}

function unset(agent, name, { environment, account, person }) {
  const scope = { environment, account, person };
  return confirmDialog(
    { title: `Unset ${name}?`, verb: "Unset", submit: () => remove(agent.url("secrets", name), scope) },
    h("p", `Calls in ${scopeText(scope)} that need it will fail until it is set again.`),
  );
}
