// A backtest: what a definition would have done with the calls in the history.

import { post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, dollars, elapsed, moment, plural } from "../../core/format.js";
import { viewDialog } from "../../ui/dialog.js";
import { badge, none, notice } from "../../ui/layout.js";
import { table } from "../../ui/table.js";

const FIGURES = [
  ["Reads", (figures) => count(figures.reads)],
  ["Hits", (figures) => count(figures.hits)],
  ["Wrong", (figures) => (figures.wrong ? badge(count(figures.wrong), "bad") : "0")],
  ["Not judged", (figures) => count(figures.unknown)],
  ["Time saved", (figures) => (figures.saved_ms > 0 ? elapsed(figures.saved_ms) : none())],
  ["Cost saved", (figures) => (figures.saved_cost > 0 ? dollars(figures.saved_cost) : none())],
];
const PREFETCH_FIGURES = [
  ["Fetched ahead", (figures) => count(figures.prefetched)],
  ["Of those, used", (figures) => count(figures.prefetches_used)],
];

export const NOT_JUDGED =
  "A hit can't be judged where the recorded call was a hit itself, and so has no run to compare, or where its result would have been fetched ahead.";

/** Rows are `[label, figures]`. */
export function figureTable(heading, rows) {
  const shown = rows.some(([, figures]) => figures.prefetched) ? [...FIGURES, ...PREFETCH_FIGURES] : FIGURES;
  const columns = shown.map(([title, cellOf]) => [title, ([, figures]) => cellOf(figures), "number"]);
  return table([[heading, ([label]) => label], ...columns], rows);
}

export function coverage({ calls, since, until, complete, without_arguments: brief }) {
  if (!calls) return "The history has no calls to replay.";
  return [
    `It replays ${plural(calls, "call")}, from ${moment(since)} to ${moment(until)}, and runs no tool.`,
    !complete && [" Older ones were left out; ", h("code", "toolstash advise"), " reads them all."],
    brief > 0 && ` The history has no arguments for ${count(brief)} of them.`,
  ];
}

export function wrongCalls(agent, { wrong_calls: calls }, how) {
  const item = ({ id, tool, stored_by: storedBy }) =>
    h(
      "li",
      h("a.mono", { href: agent.link("history", id) }, tool),
      " would have been given the result of ",
      h("a", { href: agent.link("history", storedBy) }, "an earlier run"),
    );
  const list = h("details", h("summary", `The latest wrong answers, ${how}`), h("ul", calls.map(item)));
  return calls.length > 0 && notice("bad", list);
}

/** Sets an edited definition beside the saved one. */
export async function backtestEdit(agent, definition) {
  const [saved, edited] = await Promise.all(
    [{}, { definition }].map((body) => post(agent.url("backtest"), body)),
  );
  const rows = [
    ["As saved", saved.total],
    ["With your changes", edited.total],
  ];
  return viewDialog(
    { title: "Backtest", about: coverage(edited.covered), wide: true },
    h("div.card", figureTable("All tools", rows)),
    wrongCalls(agent, edited, "with your changes"),
    h("p.hint", NOT_JUDGED),
  );
}
