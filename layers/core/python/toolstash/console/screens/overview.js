import { list } from "../core/api.js";
import { h, live } from "../core/dom.js";
import { compact, count, dollars, elapsed, percent, plural } from "../core/format.js";
import { replaceQuery } from "../core/routes.js";
import { segments } from "../forms/controls.js";
import { iconButton } from "../ui/buttons.js";
import { card, emptyState, loader, meter, none, padded, pageHeader } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { chart, legend } from "./overview/chart.js";
import { isAllRecent, loadRows, RANGES, startOf, totals, totalsByTool, totalsOverTime } from "./overview/figures.js";
import { costlyWrites, missReasons } from "./overview/misses.js";

const SCALES = {
  share: { format: percent, least: 1 },
  time: { format: elapsed, least: 100, unit: (peak) => [3_600_000, 60_000].find((unit) => peak >= unit) },
  money: { format: dollars, least: 0.002 },
  calls: { format: count, tick: compact, least: 4 },
};

const OUTCOMES = [
  { key: "hits", label: "Hits", tone: "good" },
  { key: "misses", label: "Misses", tone: "warn" },
  { key: "bypasses", label: "Not cached", tone: "neutral" },
];

export default async function overview({ agent, query }) {
  let range = Object.hasOwn(RANGES, query.range) ? query.range : null;
  const options = Object.entries(RANGES).map(([key, { label }]) => [key, label]);
  const choose = (chosen) => {
    range = chosen;
    replaceQuery({ range });
    body.reload();
  };
  const ranges = live("div", () => segments(options, "Period")(range ?? "24h", choose));
  const body = loader(async () => {
    let [counted, tools] = await Promise.all([
      loadRows(agent, RANGES[range ?? "24h"]),
      list(agent.url("tools")),
    ]);
    if (!range && isAllRecent(counted.rows)) {
      range = "1h";
      ranges.redraw();
      counted = await loadRows(agent, RANGES[range]);
    }
    return report(agent, RANGES[range ?? "24h"], counted, tools);
  });
  const about = "What the cache saves, and why calls miss.";
  return [
    pageHeader({ title: "Overview", about }, ranges, iconButton("refresh", "Refresh", body.reload)),
    body,
  ];
}

function report(agent, range, { rows, cutAt }, tools) {
  if (!rows.length) return h("div.card", nothingYet(agent, tools));
  const points = totalsOverTime(rows, range);
  const all = totals(rows);
  const about = cutAt
    ? `The latest ${count(cutAt)}. The longer periods count every call.`
    : `${count(all.calls)} in all`;
  const calls = chart({ title: "Calls", points, series: OUTCOMES, scale: SCALES.calls, tall: true });
  return [
    h("div.columns.three", headlines(all, points)),
    card({ title: "Calls", about, actions: legend(OUTCOMES) }, padded(calls)),
    h("div.columns", missReasons(rows), costlyWrites(agent, rows, tools)),
    card({ title: "By tool" }, toolTable(agent, rows, tools, startOf(range))),
  ];
}

function nothingYet(agent, tools) {
  const [advice, label, screen] = tools.length
    ? [
        "Open a tool and use Try It, or make a key for your agent. Its calls are counted here.",
        "Open tools",
        "tools",
      ]
    : ["Add a tool and turn on reuse. Hits, misses and savings appear here.", "Create a tool", "new-tool"];
  const action = h("a.button.primary", { href: agent.link(screen) }, label);
  return emptyState("overview", "No calls in this period", advice, action);
}

function headlines(all, points) {
  const headline = (title, key, scale, detail, line) =>
    h(
      "section.card.headline",
      { "aria-label": title },
      h("h2", title),
      h("p.figure", scale.format(all[key])),
      h("p.hint", detail),
      chart({ title, points, scale, line, series: [{ key, label: title, tone: "good" }] }),
    );
  const eligible = plural(all.hits + all.misses, "call");
  const spent =
    all.cost + all.savedCost > 0
      ? `${dollars(all.cost)} was spent on runs`
      : "Give tools a cost per run to see this";
  return [
    headline("Hit rate", "hitRate", SCALES.share, `${count(all.hits)} of ${eligible} with reuse on`, true),
    headline("Time saved", "savedMs", SCALES.time, `${plural(all.hits, "run")} not waited for`),
    headline("Cost saved", "savedCost", SCALES.money, spent),
  ];
}

function toolTable(agent, rows, tools, since) {
  const name = (tool) =>
    tools.some((each) => each.name === tool.name)
      ? h("a.mono.name", { href: agent.link("tools", tool.name) }, tool.name)
      : h("code", tool.name);
  const calls = (tool, cache, number) =>
    number
      ? h("a", { href: agent.link("history", null, { tool: tool.name, cache, since }) }, count(number))
      : none("0");
  const rate = ({ hitRate }) =>
    hitRate === null ? none("Not cached") : h("span.rate", meter(hitRate, "good"), percent(hitRate));
  return table(
    [
      ["Tool", name],
      ["Hit rate", rate],
      ["Calls", (tool) => calls(tool, null, tool.calls), "number"],
      ["Hits", (tool) => calls(tool, "hit", tool.hits), "number"],
      ["Misses", (tool) => calls(tool, "miss", tool.misses), "number"],
      ["Time saved", ({ savedMs }) => (savedMs > 0 ? elapsed(savedMs) : none()), "number"],
      ["Cost saved", ({ savedCost }) => (savedCost > 0 ? dollars(savedCost) : none()), "number"],
    ],
    totalsByTool(rows),
  );
}
