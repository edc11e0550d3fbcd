// Where a stored result was found to be wrong, and the writes that may have made it so.

import { h } from "../../core/dom.js";
import { moment, scopeText } from "../../core/format.js";
import { changeList } from "../../ui/changes.js";
import { card, padded } from "../../ui/layout.js";

export function differenceCards(agent, { tool, difference }) {
  const stored = [
    "The stored result came from ",
    h("a", { href: agent.link("history", difference.stored_by) }, `a run at ${moment(difference.stored_at)}`),
    ".",
  ];
  return h(
    "div.columns",
    card({ title: "What differed", about: stored }, padded(places(difference))),
    card({ title: "Writes in between" }, padded(writes(agent, tool, difference))),
  );
}

function places({ places: all }) {
  if (!all.length) return h("p.muted", "The history doesn't have this tool's results.");
  // As JSON, since 5 and "5" differ.
  const shown = ({ path, stored, fresh, failed }) => ({
    place: path || "The whole result",
    sides: failed
      ? [["Failed", failed]]
      : [
          ["Stored", marked(JSON.stringify(stored), JSON.stringify(fresh))],
          ["Fresh", marked(JSON.stringify(fresh), JSON.stringify(stored))],
        ],
  });
  return changeList(all.map(shown), "Absent");
}

/** The text, with the first word in which it differs from the other marked. */
function marked(text, other) {
  if (text === undefined || other === undefined) return text;
  const [words, others] = [text, other].map((each) => each.match(/[\p{L}\p{N}]+|./gsu));
  const first = words.findIndex((word, index) => word !== others[index]);
  return h(
    "span",
    words.map((word, index) => (index === first ? h("mark.warn", word) : word)),
  );
}

function writes(agent, tool, { writes: all, more_writes: hasMore }) {
  const settings = h("a.mono", { href: agent.link("tools", tool) }, tool);
  const item = (write) =>
    h(
      "li",
      h("a.mono", { href: agent.link("history", write.id) }, write.tool),
      h("span.muted", ` ${scopeText(write.scope)} · ${moment(write.started_at)}`),
    );
  const advice = all.length
    ? ["If one of them changed the result, it must write a record that ", settings, " reads."]
    : [
        "No write was seen, so the data changed elsewhere. Give ",
        settings,
        " a shorter duration, or add a webhook.",
      ];
  return [
    all.length > 0 && h("ul.plain-list", all.map(item)),
    hasMore && h("p.muted", "There may have been more."),
    h("p.hint", advice, " If the difference doesn't matter, leave it out with Compare."),
  ];
}
