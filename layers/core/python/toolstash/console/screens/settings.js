import { remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { go } from "../core/routes.js";
import { code, insist, prose } from "../forms/controls.js";
import { editor } from "../forms/editor.js";
import { Abandoned, field, labelled } from "../forms/form.js";
import { members, rows } from "../forms/rows.js";
import { load } from "../forms/saving.js";
import { button, copyable, toast } from "../ui/buttons.js";
import { confirmDialog } from "../ui/dialog.js";
import { card, facts, padded, pageHeader } from "../ui/layout.js";

const DEFAULT_ENVIRONMENTS = { production: {} };

export default async function settings({ agent }) {
  const loaded = await load(agent.url());
  const base = `${location.origin}/v1/agents/${agent.name}`;
  const endpoints = facts([
    ["REST", copyable(base, "the REST endpoint")],
    ["MCP", copyable(`${base}/mcp`, "the MCP endpoint")],
  ]);
  const deleting = button("Delete agent", () => deleteAgent(agent), { look: "danger" });
  return h(
    "div.stack.reading-width",
    pageHeader({ title: "Settings", about: `The description, environments and variables of ${agent.name}.` }),
    editor(loaded, { fields, beforeSave: confirmRemovals }),
    card(
      { title: "Endpoints", about: "Call these with an agent key as the bearer token." },
      padded(endpoints),
    ),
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

async function confirmRemovals({ original, value }) {
  const names = (definition) => Object.keys(definition.environments ?? DEFAULT_ENVIRONMENTS);
  const removed = names(original).filter((name) => !names(value).includes(name));
  if (!removed.length) return;
  const question = { title: `Remove ${removed.join(", ")}?`, verb: "Remove and save" };
  const warning = h(
    "p",
    "An environment's keys, secrets and results go with it. Renaming one removes it too.",
  );
  if (!(await confirmDialog(question, warning))) throw new Abandoned();
}

async function deleteAgent(agent) {
  const read = (typed) => insist(typed === agent.name, `That is not ${agent.name}.`);
  const deleted = await confirmDialog(
    { title: `Delete ${agent.name}?`, verb: "Delete agent", submit: () => remove(agent.url()) },
    h("p", "Its keys stop working at once, and its tools, secrets, results and history are gone for good."),
    labelled(
      "The agent's name",
      code({ required: true, read, placeholder: agent.name })(undefined, () => {}),
    ),
  );
  if (!deleted) return;
  toast(`Deleted ${agent.name}.`);
  go("#/");
}
