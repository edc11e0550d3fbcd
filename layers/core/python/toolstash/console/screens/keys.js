import { adminUrl, list, post, remove, session } from "../core/api.js";
import { h } from "../core/dom.js";
import { secondsUntil } from "../core/format.js";
import { choice, text, time } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { checkbox, field, labelled, sideBySide } from "../forms/form.js";
import { toolGlobs } from "../forms/rows.js";
import { scopePart } from "../forms/scope.js";
import { button, rowButton } from "../ui/buttons.js";
import { confirmDialog, confirmOrAbandon, formDialog, viewDialog } from "../ui/dialog.js";
import { textView } from "../ui/json-view.js";
import { badge, card, emptyState, none, notice, pageHeader, when } from "../ui/layout.js";
import { table } from "../ui/table.js";

const PERMISSIONS = {
  call: "Call tools",
  run: "Run caller tools itself, and store their results",
  invalidate: "Report changes made elsewhere",
  secrets: "Set secrets in its own scope",
  approve: "Approve and deny calls in its own scope",
  impersonate: "Act as a person who signs in",
};

export default async function keys({ agent, thenReload }) {
  const [own, admins] = await Promise.all([list(agent.url("keys")), list(adminUrl("keys"))]);
  return [
    pageHeader({ title: "Keys", about: "A key is shown once, when it is made, and stored only as a hash." }),
    agentKeys(agent, own, thenReload),
    adminKeys(admins, thenReload),
  ];
}

function agentKeys(agent, all, thenReload) {
  const columns = [
    ["Key", (key) => identity(key)],
    ["Scope", (key) => [key.environment, " / ", whom(key, "account"), " / ", whom(key, "person")], "text"],
    ["Can", abilities],
    ["Created", (key) => when(key.created_at)],
    ["Expires", expiry],
    ["Actions", (key) => rowButton("Revoke", titleOf(key), thenReload(revoke, key, agent.url)), "actions"],
  ];
  const actions = button("Create agent key", thenReload(newAgentKey, agent), { look: "primary" });
  const empty = emptyState("keys", "No agent keys yet", "Your agent needs one to call its tools.");
  const about = `For calling the tools of ${agent.name}.`;
  return card({ title: "Agent keys", about, actions }, all.length ? table(columns, all) : empty);
}

function adminKeys(all, thenReload) {
  const isInUse = ({ id }) => session.key().includes(`_${id}_`);
  const caution = (key) => isInUse(key) && "You signed in with it, so you are signed out.";
  const columns = [
    ["Key", (key) => identity(key, isInUse(key) && badge("In use here", "info")), "wide"],
    ["Created", (key) => when(key.created_at)],
    ["Expires", expiry],
    [
      "Actions",
      (key) => rowButton("Revoke", titleOf(key), thenReload(revoke, key, adminUrl, caution(key))),
      "actions",
    ],
  ];
  const actions = button("Create admin key", thenReload(newAdminKey));
  const about = "These manage every agent, and sign in here.";
  return card({ title: "Admin keys", about, actions }, table(columns, all));
}

const titleOf = (key) => key.name || key.id;
const identity = ({ id, name }, mark) => [
  h("div.inline", h("span.name", name || none("Unnamed")), mark),
  h("code.hint", id),
];
const whom = (key, level) => (key[level] === "*" ? none(`any ${level}`) : key[level]);
const abilities = ({ can, tools }) => [
  h(
    "span.inline",
    can.map((permission) => badge(permission)),
  ),
  tools && h("p.hint", tools.length ? ["Only ", h("code", tools.join(", "))] : "No tools"),
];

function expiry({ expires_at: moment }) {
  if (!moment) return none("Never");
  return secondsUntil(moment) > 0 ? when(moment) : badge("Expired", "warn");
}

const nameAndExpiry = (draft) =>
  sideBySide(
    field(draft, "name", "Name", text(), { hint: "To tell your keys apart." }),
    field(draft, "expires_at", "Expires", time(), { hint: "Never, if left empty." }),
  );

async function newAgentKey(agent) {
  const draft = new Draft({ environment: agent.environments[0], can: ["call"] });
  const permission = ([name, label]) =>
    checkbox(label, draft.value.can.includes(name), (checked) => {
      const others = draft.value.can.filter((each) => each !== name);
      draft.set("can", checked ? [...others, name] : others);
    });
  const submit = async () => {
    if (draft.value.tools) await confirmIdlePatterns(agent, draft.value.tools);
    return post(agent.url("keys"), draft.value);
  };
  const made = await formDialog(
    { title: "Create agent key", verb: "Create key", submit },
    nameAndExpiry(draft),
    field(draft, "environment", "Environment", choice(agent.environments)),
    sideBySide(
      field(draft, "account", "Account", scopePart({ placeholder: "default" })),
      field(draft, "person", "Person", scopePart({ placeholder: "default" })),
    ),
    h(
      "p.hint.follows",
      "For an agent that serves many, enter *. Each call must then name the account or person in a header.",
    ),
    labelled("It can", h("div.stack.tight", Object.entries(PERMISSIONS).map(permission)), { path: "can" }),
    field(draft, "tools", "Tools", toolGlobs, { hint: "Any other tool doesn't exist for this key." }),
  );
  const mcp = `${agent.endpoint}/mcp`;
  return (
    made &&
    showOnce(
      made,
      labelled("MCP endpoint", textView(mcp, "MCP endpoint"), { hint: "Send the key as a bearer token." }),
    )
  );
}

/** A pattern may be for tools that are still to come, so one that matches nothing is only questioned. */
async function confirmIdlePatterns(agent, patterns) {
  const tools = await list(agent.url("tools"));
  const idle = patterns.filter((pattern) => !tools.some(({ name }) => matches(pattern, name)));
  if (!idle.length) return;
  const question = { title: "Create the key anyway?", verb: "Create anyway", cancel: "Keep editing" };
  await confirmOrAbandon(question, `No tool of ${agent.name} matches `, h("code", idle.join(", ")), ".");
}

/** As the gateway does: `*` is any text, `?` any one character, and `[ab]` or `[!ab]` one of a set. */
function matches(pattern, name) {
  const source = pattern.replace(/\[(!?)([\w-]+)\]|\W/g, (sign, negated, set) => {
    if (set) return `[${negated && "^"}${set}]`;
    return { "*": ".*", "?": "." }[sign] ?? `\\${sign}`;
  });
  return new RegExp(`^${source}$`).test(name);
}

async function newAdminKey() {
  const draft = new Draft();
  const submit = () => post(adminUrl("keys"), draft.value);
  const made = await formDialog(
    { title: "Create admin key", verb: "Create key", submit },
    nameAndExpiry(draft),
  );
  return made && showOnce(made);
}

async function showOnce({ key }, usage) {
  await viewDialog(
    { title: "Your new key" },
    notice("warn", "Copy it now. It is not shown again."),
    textView(key, "key"),
    usage,
  );
  return true;
}

const revoke = (key, urlOf, caution) =>
  confirmDialog(
    { title: `Revoke ${titleOf(key)}?`, verb: "Revoke key", submit: () => remove(urlOf("keys", key.id)) },
    h("p", "Whatever uses it is refused at once. ", caution),
  );
