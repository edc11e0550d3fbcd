import { get, remove } from "../core/api.js";
import { h } from "../core/dom.js";
import { same } from "../core/json.js";
import { go } from "../core/routes.js";
import { editor } from "../forms/editor.js";
import { load, withPart } from "../forms/saving.js";
import { button } from "../ui/buttons.js";
import { confirmDelete } from "../ui/dialog.js";
import { pageHeader } from "../ui/layout.js";
import { toast } from "../ui/toast.js";
import { backtestEdit } from "./advice/backtest.js";
import { alwaysNeedsApproval } from "./tool/records.js";
import { toolSections } from "./tool/sections.js";
import { loadSurroundings } from "./tool/traits.js";
import { tryIt } from "./tool/try-it.js";

const DECIDE_HITS = ["reuse", "reads", "writes", "read_only", "prefetch"];

export default async function tool({ agent, id: name }) {
  let [loaded, around] = await Promise.all([load(agent.url("tools", name)), loadSurroundings(agent)]);
  const listed = () => around.tools.find((each) => each.name === name);
  const opened = new Set(["Basics"]);
  const panel = tryIt(agent, listed());
  const wholeAgent = async (edited) => withPart(await get(agent.url()), "tools", name, edited);
  const settings = editor(loaded, {
    errorRoot: () => ["tools", name],
    fields: (draft) => toolSections({ ...around, agent, draft, name, listed: listed(), opened }),
    onChange: panel.follow,
    trials: [
      {
        label: "Test changes",
        isOffered: ({ value }) => value.tests?.length > 0 && !alwaysNeedsApproval(value),
        run: async (edited) => panel.testUnsaved(await wholeAgent(edited)),
      },
      {
        label: "Backtest",
        isOffered: ({ original, value }) => DECIDE_HITS.some((key) => !same(original[key], value[key])),
        run: async (edited) => backtestEdit(agent, await wholeAgent(edited)),
      },
    ],
    onRestart: async () => {
      around = await loadSurroundings(agent);
      panel.useTool(listed());
    },
  });
  const header = pageHeader(
    { title: h("span.mono", name), parent: ["Tools", agent.link("tools")] },
    h("a.button", { href: agent.link("history", null, { tool: name }) }, "View calls"),
    h("a.button", { href: agent.link("new-tool", null, { copy: name }) }, "Duplicate"),
    button("Delete", () => deleteTool(agent, name), { look: "danger" }),
  );
  return [header, h("div.workbench", settings, panel.element)];
}

async function deleteTool(agent, name) {
  const warning = "Agents can no longer call it, and its stored results go with it. This can't be undone.";
  if (!(await confirmDelete("tool", name, () => remove(agent.url("tools", name)), warning))) return;
  toast(`Deleted ${name}.`);
  go(agent.link("tools"));
}
