// What a tool reads and writes, which decides whose stored results a write drops.

import { h, live } from "../../core/dom.js";
import { choice } from "../../forms/controls.js";
import { field } from "../../forms/form.js";
import { strings } from "../../forms/rows.js";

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
  if (tool.reads) return `Reads ${named(tool.reads)}`;
  return isSaved ? "A read, with no records declared" : "No records declared";
}

export const records = ({ draft }) => [
  h(
    "p.muted",
    "With nothing declared, any write drops all stored results of its account. That is always safe. Naming records only buys hits.",
  ),
  field(draft, "read_only", "Effect", choice(EFFECTS), {
    hint: "Unless you say, it changes nothing if it reuses results, is a GET or HEAD, or is a code or AI tool.",
  }),
  field(draft, "reads", "Reads", recordList("reads", "Nothing that a write can change"), {
    hint: "A stored result is dropped when a write names one of these records.",
  }),
  field(draft, "writes", "Writes", recordList("writes", "Nothing that a tool reads"), {
    hint: "Declaring this makes the tool a write, so it can't reuse results.",
  }),
];

/** Undeclared and empty mean opposite things, so the choice between them is spelled out. */
function recordList(verb, whenEmpty) {
  const modes = [
    ["undeclared", "Not declared"],
    ["listed", "These records"],
    ["empty", whenEmpty],
  ];
  return (value, change) => {
    let mode = !value ? "undeclared" : value.length ? "listed" : "empty";
    let listed = value?.length ? value : [""];
    const edit = (edited) => {
      listed = edited.length ? edited : [""];
      if (edited.length) change(edited);
      else switchTo((select.value = "undeclared"));
    };
    const list = live("div", () => mode === "listed" && strings("record", "order:{order_id}")(listed, edit));
    const switchTo = (chosen) => {
      mode = chosen;
      change({ listed, empty: [] }[mode]);
      list.redraw();
    };
    const select = choice(modes, { label: `What it ${verb}` })(mode, switchTo);
    return h("div.stack.tight", select, list);
  };
}
