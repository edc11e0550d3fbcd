// What each prefetch rule fetched, and how much of that was used.

import { h } from "../../core/dom.js";
import { count, percent } from "../../core/format.js";
import { card, meter } from "../../ui/layout.js";
import { table, toolLink } from "../../ui/table.js";

export function prefetchRules(agent, { tools }) {
  const rules = Object.entries(tools).flatMap(([tool, figures]) =>
    Object.entries(figures.prefetched_after).map(([after, fetched]) => {
      const used = figures.used_after[after] ?? 0;
      // A result that was fetched just before the period may be used within it.
      return { tool, after, fetched, used, share: Math.min(used / fetched, 1) };
    }),
  );
  const columns = [
    ["After", ({ after }) => toolLink(agent, after)],
    ["Fetches", ({ tool }) => toolLink(agent, tool)],
    ["Share used", ({ share }) => h("span.rate", meter(share, "good"), percent(share))],
    ["Fetched", ({ fetched }) => count(fetched), "number"],
    ["Used", ({ used }) => count(used), "number"],
  ];
  const about = "Each fetch that isn't used is one more request to its upstream.";
  rules.sort((one, other) => other.fetched - one.fetched);
  return rules.length > 0 && card({ title: "Fetched ahead", about }, table(columns, rules));
}
