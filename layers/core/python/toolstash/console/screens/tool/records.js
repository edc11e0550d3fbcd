// What a tool reads and writes, which decides whose stored results a write drops.

import { h } from "../../core/dom.js";
import { choice } from "../../forms/controls.js";
import { field } from "../../forms/form.js";
import { stringsIfAny } from "../../forms/rows.js";

const EFFECTS = [
  [undefined, "Decide from the other settings"],
  [true, "It changes nothing"],
  [false, "It changes something"],
];

/** The gateway decides whether a tool is a write, so that is said only of the tool as it is saved. */
export function recordsSummary(tool, { draft, listed }) {
  const named = (list) => list.join(", ") || "no records";
  const isSaved = listed && !draft.isChanged;
  if (tool.writes) return `Writes ${named(tool.writes)}`;
  if (isSaved && listed.is_write) return "A write, with no records declared";
  if (isSaved && listed.may_write) return "May write, through the tools that it calls";
  if (tool.reads) return `Reads ${named(tool.reads)}`;
  return isSaved ? "A read, with no records declared" : "No records declared";
}

export const records = ({ agent, draft }) => [
  h(
    "p.muted",
    "With nothing declared, any write drops every stored result in its reach, which is always safe. ",
    "Naming records gives more hits, but a record that is left out gives stale answers. ",
    ["Verify some hits, and see ", h("a", { href: agent.link("advice") }, "Advice"), "."],
  ),
  field(draft, "read_only", "Effect", choice(EFFECTS), {
    hint: "Unless you say, it changes nothing if it serves stored results, is a code or AI tool, or is a GET whose name and description don't say otherwise.",
  }),
  field(draft, "reads", "Reads", recordList("reads", "Nothing that a write can change"), {
    hint: "A stored result is dropped when a write names one of these records.",
  }),
  field(draft, "writes", "Writes", recordList("writes", "Nothing that a tool reads"), {
    hint: "Declaring this makes the tool a write, so it can't reuse results.",
  }),
];

const recordList = (verb, empty) =>
  stringsIfAny("record", "order:{order_id}", {
    label: `What it ${verb}`,
    absent: "Not declared",
    listed: "These records",
    empty,
  });
