// Why calls missed, and what would turn those misses into hits.

import { h } from "../../core/dom.js";
import { count, percent, someOf } from "../../core/format.js";
import { ANOTHER_ACCOUNT, OUTSIDE_WRITE, reasonLabel, reasonSentence } from "../../core/reasons.js";
import { card, meter, notice, padded } from "../../ui/layout.js";
import { byTool, missesOf, ranking } from "./figures.js";

const MOST_WRITERS = 5;

export function missReasons({ total }) {
  const item = ([reason, number]) => {
    const failed = total.failed_misses[reason];
    const failures = failed && ` The run then failed ${count(failed)} of these times, and stored nothing.`;
    return ranked(reasonLabel(reason), number, missesOf(total), [reasonSentence(reason), failures]);
  };
  const items = ranking(total.misses).map(item);
  const content = items.length ? h("ul.ranking", items) : h("p.muted", "No call missed in this period.");
  return card({ title: "Misses by reason" }, padded(content));
}

export function costlyWrites(agent, statistics, tools) {
  const { total } = statistics;
  const label = (writer) => {
    if (writer === ANOTHER_ACCOUNT) return "Other accounts' writes";
    if (writer === OUTSIDE_WRITE) return "Changes reported from elsewhere";
    const isTool = tools.some(({ name }) => name === writer);
    return isTool ? h("a.mono", { href: agent.link("tools", writer) }, writer) : h("code", writer);
  };
  const item = ([writer, number]) =>
    ranked(label(writer), number, missesOf(total), diagnosis(agent, writer, statistics, tools));
  const writers = ranking(total.invalidated_by).slice(0, MOST_WRITERS);
  const items = writers.map(item);
  const canDeclare = writers.some(([writer]) => {
    const { isWriteUndeclared, undeclaredReads } = costOf(writer, statistics, tools);
    return isWriteUndeclared || undeclaredReads.length > 0;
  });
  const hint = notice(
    "info",
    ["Declare ", h("code", "reads"), " on reusing tools and ", h("code", "writes"), " on writing ones. "],
    "A write then drops only the results that share a record with it. ",
    [h("a", { href: agent.link("advice") }, "Advice"), " proposes them from the history."],
  );
  const content = items.length
    ? [h("ul.ranking", items), canDeclare && hint]
    : h("p.muted", "No write cost a hit in this period.");
  return card({ title: "Writes that cost the most hits" }, padded(content));
}

/** The tools that a writer made miss, and what is left to declare on either side. */
function costOf(writer, statistics, tools) {
  const readers = byTool(statistics)
    .filter((figures) => Object.hasOwn(figures.invalidated_by, writer))
    .map(({ name }) => name);
  const undeclared = tools.filter(
    ({ name, reads, code, ai }) => readers.includes(name) && !(reads || code || ai),
  );
  const tool = tools.find(({ name }) => name === writer);
  const undeclaredReads = undeclared.map(({ name }) => name);
  return { readers, undeclaredReads, isWriteUndeclared: Boolean(tool && !tool.writes) };
}

function diagnosis(agent, writer, statistics, tools) {
  const { readers, undeclaredReads, isWriteUndeclared } = costOf(writer, statistics, tools);
  return [
    `Made ${someOf(readers)} miss.`,
    isWriteUndeclared && " It declares no writes.",
    undeclaredReads.length > 0 && ` No reads are declared on ${someOf(undeclaredReads)}.`,
    writer === ANOTHER_ACCOUNT && [
      " If accounts have no data in common, keep them separate under ",
      h("a", { href: agent.link("settings") }, "Settings"),
      ".",
    ],
  ];
}

const ranked = (label, number, total, explanation) =>
  h(
    "li",
    h("div", h("span.name", label), h("span", count(number), h("span.muted.share", percent(number / total)))),
    meter(number / total, "warn"),
    h("p.hint", explanation),
  );
