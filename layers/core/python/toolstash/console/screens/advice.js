import { post } from "../core/api.js";
import { h, withCode } from "../core/dom.js";
import { valueAt, withMember } from "../core/json.js";
import { load, save } from "../forms/saving.js";
import { button, iconButton } from "../ui/buttons.js";
import { changeList } from "../ui/changes.js";
import { formDialog } from "../ui/dialog.js";
import { card, emptyCard, loader, notice, padded, pageHeader } from "../ui/layout.js";
import { toolLink } from "../ui/table.js";
import { toast } from "../ui/toast.js";
import { coverage, figureTable, NOT_JUDGED, wrongCalls } from "./advice/backtest.js";
import { consequences } from "./settings/consequences.js";

export default async function adviceScreen({ agent }) {
  const body = loader(async () => {
    const loaded = await load(agent.url());
    const advice = await post(agent.url("advice"), { definition: loaded.body });
    const apply = (chosen) => async () =>
      (await applyProposals(loaded, withNeeded(chosen, advice.proposals))) && body.reload();
    return report(agent, advice, apply);
  });
  const about =
    "What the history says could be reused. It is evidence, not proof, and nothing is applied by itself.";
  return [pageHeader({ title: "Advice", about }, iconButton("refresh", "Refresh", body.reload)), body];
}

function report(agent, advice, apply) {
  const { proposals, contradictions, notes, covered } = advice;
  const learning = "It learns best from calls in shadow, or with reuse off.";
  if (!covered.calls) return emptyCard("advice", "No calls to learn from yet", learning);
  const proposalCard = (proposal) => {
    const actions = button("Apply", apply([proposal]), { name: `Apply ${proposal.id}` });
    const evidence = proposal.evidence.map((sentence) => h("li", withCode(sentence)));
    const heading = h("header", h("div", h("h2", withCode(proposal.summary)), edits(proposal)), actions);
    return h("section.card", { "aria-label": proposal.id }, heading, padded(h("ul.plain-list", evidence)));
  };
  const note = ({ tool, message }) => h("li", tool && [toolLink(agent, tool), ": "], withCode(message));
  return [
    contradictions.map((each) => contradiction(agent, each)),
    proposals.length > 1 &&
      h(
        "div.inline.spread",
        h("p.lead", `${proposals.length} proposals`),
        button("Apply all", apply(proposals), { look: "primary" }),
      ),
    proposals.map(proposalCard),
    !proposals.length && emptyCard("advice", "Nothing to propose", learning),
    backtestCard(agent, advice),
    notes.length > 0 && card({ title: "Left as it is" }, padded(h("ul.plain-list", notes.map(note)))),
  ];
}

/** A proposal that is about no one tool may edit some that its evidence doesn't mention. */
function edits({ tool, changes }) {
  const names = changes.filter(({ path }) => path[0] === "tools").map(({ path }) => `\`${path[1]}\``);
  return !tool && names.length > 0 && h("p.muted", withCode(`It edits ${names.join(", ")}.`));
}

function contradiction(agent, { tool, message, calls }) {
  const call = (id, index) => [" · ", h("a", { href: agent.link("history", id) }, `call ${index + 1}`)];
  const edit = tool && h("a", { href: agent.link("tools", tool) }, `Open ${tool}`);
  return notice("bad", h("p", withCode(message)), h("p", edit, calls.map(call)));
}

function backtestCard(agent, { before, backtest, proposals, covered }) {
  const tool = ([name, figures]) => [toolLink(agent, name), figures];
  const totals = [[h("span.name", "All, as it is"), before.total]];
  if (proposals.length) totals.push([h("span.name", "All, as proposed"), backtest.total]);
  return card(
    { title: "Backtest", about: coverage(covered) },
    figureTable(proposals.length ? "Tool, as proposed" : "Tool", [
      ...Object.entries(backtest.tools).map(tool),
      ...totals,
    ]),
    padded(wrongCalls(agent, before, "as it is"), h("p.hint", NOT_JUDGED)),
  );
}

/** A proposal is safe only together with those that it needs. */
function withNeeded(chosen, all) {
  const ids = new Set(chosen.map(({ id }) => id));
  for (const id of ids) for (const needed of all.find((each) => each.id === id).needs) ids.add(needed);
  return all.filter(({ id }) => ids.has(id));
}

const withValue = (object, [step, ...rest], value) =>
  withMember(object, step, rest.length ? withValue(object?.[step], rest, value) : value);

function applyProposals(loaded, proposals) {
  const changes = proposals
    .flatMap((each) => each.changes)
    .map(({ path, value }) => [path, value ?? undefined]);
  const shown = ([path, value]) => ({
    place: path.join("."),
    sides: [
      ["Now", valueAt(loaded.body, path)],
      ["After", value],
    ],
  });
  const edited = changes.reduce(
    (definition, [path, value]) => withValue(definition, path, value),
    loaded.body,
  );
  const submit = async () => {
    await save(loaded, edited);
    toast("Applied. It can be rolled back under Versions.");
  };
  const about = proposals.map(({ summary }) => [withCode(summary), ". "]);
  return formDialog(
    { title: "Apply these changes?", about, verb: "Apply", wide: true, submit },
    consequences(loaded.body, edited),
    changeList(changes.map(shown)),
  );
}
