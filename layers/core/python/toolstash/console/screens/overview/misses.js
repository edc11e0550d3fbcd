// Why calls missed, and what would turn those misses into hits.

import { h } from "../../core/dom.js";
import { count, percent } from "../../core/format.js";
import { OUTSIDE_WRITE, reasonLabel, reasonSentence } from "../../core/reasons.js";
import { card, meter, notice, padded } from "../../ui/layout.js";
import { ranking, totals } from "./figures.js";

const MOST_WRITERS = 5;

export function missReasons(rows) {
  const { misses } = totals(rows);
  const items = ranking(rows, "misses").map(([reason, number]) =>
    ranked(reasonLabel(reason), number, misses, reasonSentence(reason)),
  );
  const content = items.length ? h("ul.ranking", items) : h("p.muted", "No call missed in this period.");
  return card({ title: "Misses by reason" }, padded(content));
}

export function costlyWrites(agent, rows, tools) {
  const { misses } = totals(rows);
  const items = ranking(rows, "invalidated_by")
    .slice(0, MOST_WRITERS)
    .map(([writer, number]) => {
      const isTool = tools.some(({ name }) => name === writer);
      const label = isTool ? h("a.mono", { href: agent.link("tools", writer) }, writer) : h("code", writer);
      return ranked(label, number, misses, diagnosis(writer, rows, tools));
    });
  const hint = notice(
    "info",
    ["Declare ", h("code", "reads"), " on reusing tools and ", h("code", "writes"), " on writing ones. "],
    "A write then drops only the results that share a record with it, not all of its account's.",
  );
  const content = items.length
    ? [h("ul.ranking", items), hint]
    : h("p.muted", "No write cost a hit in this period.");
  return card({ title: "Writes that cost the most hits" }, padded(content));
}

function diagnosis(writer, rows, tools) {
  const reached = rows.filter((row) => Object.hasOwn(row.invalidated_by, writer));
  const readers = [...new Set(reached.map((row) => row.tool))];
  const undeclared = tools.filter(
    ({ name, reads, code, ai }) => readers.includes(name) && !(reads || code || ai),
  );
  const tool = tools.find(({ name }) => name === writer);
  return [
    writer === OUTSIDE_WRITE && "Changes reported from elsewhere.",
    `Made ${readers.join(", ")} miss.`,
    tool && !tool.writes && "It declares no writes.",
    undeclared.length > 0 && `No reads are declared on ${undeclared.map(({ name }) => name).join(", ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

const ranked = (label, number, total, explanation) =>
  h(
    "li",
    h("div", h("span.name", label), h("span", count(number), h("span.muted.share", percent(number / total)))),
    meter(number / total, "warn"),
    h("p.hint", explanation),
  );
