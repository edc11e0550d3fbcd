import { remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { go } from "../core/routes.js";
import { choice, code, insist, number, prose } from "../forms/controls.js";
import { editor } from "../forms/editor.js";
import { field, labelled } from "../forms/form.js";
import { members, rows, strings } from "../forms/rows.js";
import { load } from "../forms/saving.js";
import { button, copyable } from "../ui/buttons.js";
import { confirmDelete, confirmOrAbandon } from "../ui/dialog.js";
import { card, facts, padded, pageHeader } from "../ui/layout.js";
import { toast } from "../ui/toast.js";
import {
  DEFAULT_ENVIRONMENTS,
  environmentsOf,
  newDefaultEnvironment,
  newReach,
} from "./settings/consequences.js";
import { erasingCard } from "./settings/erasing.js";
import { HISTORIES } from "./tool/traits.js";

const allOrNumber = number({ placeholder: "All" });
const TOOL_LISTS = [
  ["all", "Every tool"],
  ["search", "A search for tools"],
];
const ACCOUNTS = [
  ["shared", "Every account in its environment"],
  ["separate", "Only its own account"],
];

export default async function settings({ agent }) {
  const loaded = await load(agent.url());
  let saved = loaded.body;
  const endpoints = facts([
    ["REST", copyable(agent.endpoint, "the REST endpoint")],
    ["MCP", copyable(`${agent.endpoint}/mcp`, "the MCP endpoint")],
  ]);
  const deleting = button("Delete agent", () => deleteAgent(agent), { look: "danger" });
  return h(
    "div.stack.reading-width",
    pageHeader({ title: "Settings", about: `What holds for all tools of ${agent.name}.` }),
    editor(loaded, { fields, beforeSave, onRestart: (stored) => (saved = stored) }),
    card(
      { title: "Endpoints", about: "Call these with an agent key as the bearer token." },
      padded(endpoints),
    ),
    erasingCard(agent, () => environmentsOf(saved)),
    card({
      title: "Delete this agent",
      about: "With its tools, keys, secrets, results and history.",
      actions: deleting,
    }),
  );
}

function fields(draft) {
  const hint = [
    "Each has its own keys, secrets and results. Tools use a variable as ",
    h("code", "${var:name}"),
    ", so every environment needs it. The first environment is the default.",
  ];
  return h(
    "div.card",
    padded(
      field(draft, "description", "Description", prose()),
      field(draft, "environments", "Environments", environments, { fallback: DEFAULT_ENVIRONMENTS, hint }),
      field(draft, "accounts", "A write reaches", choice(ACCOUNTS), {
        fallback: "shared",
        hint: "Two accounts often see the same order or repository. Keep them separate only if they have no data in common.",
      }),
      field(draft, "history", "The history keeps", choice(HISTORIES), {
        fallback: "full",
        hint: "A tool can say otherwise, under Result.",
      }),
      field(draft, "for_models.result_chars", "Characters of a result for a model", allOrNumber, {
        hint: "A longer result reaches a model as a preview, and the model reads on with read_result.",
      }),
      field(draft, "for_models.tools", "A model is given", choice(TOOL_LISTS), {
        fallback: "all",
        hint: "A model reads its list of tools on every turn. With many tools, a search costs far less.",
      }),
      field(draft, "for_models.always", "Tools listed beside the search", strings("pattern", "get_*")),
    ),
  );
}

function environments(value, change) {
  const cells = ([title, variables], update) => [
    labelled(
      "Environment name",
      code({ required: true, placeholder: "staging" })(title, (typed = "") =>
        update([(title = typed), variables]),
      ),
    ),
    labelled(
      "Variables",
      members("variable")(variables, (edited) => update([title, (variables = edited)])),
    ),
  ];
  // A new environment needs the same variables as the others.
  const blank = () => [
    "",
    Object.fromEntries(Object.keys(Object.values(value)[0] ?? {}).map((key) => [key, ""])),
  ];
  const list = rows({ noun: "environment", look: "boxed", blank, cells, nameOf: ([title]) => title });
  return list(Object.entries(value), (all) => change((value = Object.fromEntries(all))));
}

async function beforeSave(draft) {
  await confirmEnvironments(draft);
  await confirmReach(draft);
}

async function confirmReach({ original, value }) {
  const question = { title: "Change how far a write reaches?", verb: "Drop results and save" };
  const warning = newReach(original, value);
  if (warning) await confirmOrAbandon(question, warning);
}

async function confirmEnvironments({ original, value }) {
  const removed = environmentsOf(original).filter((name) => !environmentsOf(value).includes(name));
  const moved = newDefaultEnvironment(original, value);
  if (removed.length) {
    const question = { title: `Remove ${removed.join(", ")}?`, verb: "Remove and save" };
    const warning = "An environment's keys, secrets and results go with it. Renaming one removes it too. ";
    await confirmOrAbandon(question, warning, moved);
  } else if (moved) await confirmOrAbandon({ title: "Change the default environment?", verb: "Save" }, moved);
}

async function deleteAgent(agent) {
  const read = (typed) => insist(typed === agent.name, `That is not ${agent.name}.`);
  const nameBox = code({ required: true, read, placeholder: agent.name })(undefined, () => {});
  const deleted = await confirmDelete(
    "agent",
    agent.name,
    () => remove(agent.url()),
    "Its keys stop working at once, and its tools, secrets, results and history are gone for good.",
    labelled("The agent's name", nameBox),
  );
  if (!deleted) return;
  toast(`Deleted ${agent.name}.`);
  go("#/");
}
