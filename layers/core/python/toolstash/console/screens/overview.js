import { list } from "../core/api.js";
import { h, live } from "../core/dom.js";
import { compact, count, dollars, elapsed, moment, percent, plural } from "../core/format.js";
import { replaceQuery } from "../core/routes.js";
import { segments } from "../forms/controls.js";
import { iconButton } from "../ui/buttons.js";
import { card, emptyState, loader, meter, none, notice, padded, pageHeader } from "../ui/layout.js";
import { table, toolLink } from "../ui/table.js";
import { chart, legend } from "./overview/chart.js";
import {
  byTool,
  isAllRecent,
  loadStatistics,
  missesOf,
  overTime,
  RANGES,
  startOf,
} from "./overview/figures.js";
import { costlyWrites, missReasons } from "./overview/misses.js";
import { prefetchRules } from "./overview/prefetches.js";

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
      loadStatistics(agent, RANGES[range ?? "24h"]),
      list(agent.url("tools")),
    ]);
    if (!range && isAllRecent(counted)) {
      range = "1h";
      ranges.redraw();
      counted = await loadStatistics(agent, RANGES[range]);
    }
    return report(agent, RANGES[range ?? "24h"], counted, tools);
  });
  const about = "What the cache saves, and why calls miss.";
  return [
    pageHeader({ title: "Overview", about }, ranges, iconButton("refresh", "Refresh", body.reload)),
    body,
  ];
}

function report(agent, range, statistics, tools) {
  const { total, counted_until: countedUntil } = statistics;
  const erasure = erasureNotice(statistics, range);
  if (!total.calls) return [erasure, h("div.card", nothingYet(agent, tools))];
  const points = overTime(statistics, range);
  // The figures count nested calls, so the history must find those too.
  const always = { since: startOf(range), nested: total.nested > 0 };
  const inHistory = (filters) => agent.link("history", null, { ...filters, ...always });
  const calls = chart({ title: "Calls", points, series: OUTCOMES, scale: SCALES.calls, tall: true });
  return [
    countedUntil && notice("info", `Calls after ${moment(countedUntil)} are not in these figures yet.`),
    total.wrong > 0 && wrongHits(total, inHistory),
    erasure,
    total.checked > 0 && total.hit_rate === null && onlyShadow(agent, total),
    h("div.columns.three", headlines(total, points)),
    total.previews > 0 && previews(total, points),
    card({ title: "Calls", about: callCounts(total, inHistory), actions: legend(OUTCOMES) }, padded(calls)),
    h("div.columns", missReasons(statistics), costlyWrites(agent, statistics, tools)),
    card({ title: "By tool" }, toolTable(agent, statistics, tools, inHistory)),
    prefetchRules(agent, statistics),
  ];
}

function previews(total, points) {
  const title = "Characters saved";
  const held = `${count(total.held_chars)} held back from models by ${plural(total.previews, "preview")}`;
  const series = [{ key: "saved_chars", label: title, tone: "good" }];
  // A step in which more was read than held back has no bar.
  const bars = points.map((point) => ({ ...point, saved_chars: Math.max(point.saved_chars ?? 0, 0) }));
  return h(
    "section.card.headline",
    { "aria-label": title },
    h("h2", title),
    h("p.figure", compact(total.saved_chars)),
    h("p.hint", `${held}, less ${count(total.read_chars)} that were read afterwards`),
    chart({ title, points: bars, scale: SCALES.calls, series }),
  );
}

function erasureNotice({ last_erased_at: time }, range) {
  if (!time || new Date(time) < new Date(startOf(range))) return null;
  return notice(
    "info",
    `Someone's data was erased on ${moment(time)}. Their calls have left History and Recent. `,
    "The longer periods may still count them, in hourly totals that name nobody.",
  );
}

const wrongHits = ({ checked, wrong }, inHistory) =>
  notice(
    "bad",
    `A stored result was wrong in ${count(wrong)} of ${plural(checked, "check")}. `,
    h("a", { href: inHistory({ check: "different" }) }, "See what differed"),
  );

const onlyShadow = (agent, { checked }) =>
  notice(
    "info",
    `In shadow no call is a hit. With reuse on, ${count(checked)} would have been. `,
    h("a", { href: agent.link("advice") }, "See what reuse would save"),
  );

function callCounts({ calls, nested, failed, stale }, inHistory) {
  const linked = (number, words, filters) =>
    number > 0 && [" · ", h("a", { href: inHistory(filters) }, `${count(number)} ${words}`)];
  return [
    `${count(calls)} in all`,
    nested > 0 && ` · ${count(nested)} made by other tools`,
    linked(failed, "failed", { status: "failed" }),
    linked(stale, "served stale", { cache: "stale" }),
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
  const eligible = plural(all.hits + missesOf(all), "call");
  const spent =
    all.cost + all.saved_cost > 0
      ? `${dollars(all.cost)} was spent on runs`
      : "Give tools a cost per run to see this";
  return [
    headline("Hit rate", "hit_rate", SCALES.share, `${count(all.hits)} of ${eligible} with reuse on`, true),
    headline("Time saved", "saved_ms", SCALES.time, `${plural(all.hits, "run")} not waited for`),
    headline("Cost saved", "saved_cost", SCALES.money, spent),
  ];
}

function toolTable(agent, statistics, tools, inHistory) {
  const name = (tool) => [
    tools.some((each) => each.name === tool.name) ? toolLink(agent, tool.name) : h("code", tool.name),
    tool.nested > 0 && h("p.hint", `${plural(tool.nested, "call")} by other tools`),
  ];
  const calls = (numberOf, filters) => (tool) => {
    if (!numberOf(tool)) return none("0");
    return h("a", { href: inHistory({ tool: tool.name, ...filters }) }, count(numberOf(tool)));
  };
  const rate = ({ hit_rate: share, checked: checks }) =>
    share === null
      ? none(checks ? "In shadow" : "Not cached")
      : h("span.rate", meter(share, "good"), percent(share));
  const { checked, failed, previews: previewed } = statistics.total;
  const columns = [
    ["Tool", name],
    ["Hit rate", rate],
    ["Calls", calls((tool) => tool.calls), "number"],
    ["Hits", calls((tool) => tool.hits, { cache: "hit" }), "number"],
    ["Misses", calls(missesOf, { cache: "miss" }), "number"],
    failed && ["Failed", calls((tool) => tool.failed, { status: "failed" }), "number alarming"],
    checked && ["Checked", (tool) => (tool.checked ? count(tool.checked) : none("0")), "number"],
    checked && ["Wrong", calls((tool) => tool.wrong, { check: "different" }), "number alarming"],
    ["Time saved", (tool) => (tool.saved_ms > 0 ? elapsed(tool.saved_ms) : none()), "number"],
    ["Cost saved", (tool) => (tool.saved_cost > 0 ? dollars(tool.saved_cost) : none()), "number"],
    previewed && [
      "Characters saved",
      (tool) => (tool.previews ? compact(tool.saved_chars) : none()),
      "number",
    ],
  ];
  return table(columns.filter(Boolean), byTool(statistics));
}
