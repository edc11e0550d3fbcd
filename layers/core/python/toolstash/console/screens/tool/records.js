// What a tool reads and writes, which decides whose stored results a write drops.

import { h, live } from "../../core/dom.js";
import { isObject } from "../../core/json.js";
import { choice, code } from "../../forms/controls.js";
import { field, labelled, sideBySide } from "../../forms/form.js";
import { stringsIfAny } from "../../forms/rows.js";

const EFFECTS = [
  [undefined, "Decide from the other settings"],
  [true, "It changes nothing"],
  [false, "It changes something"],
  ["sql", "It depends on each call's SQL"],
  ["graphql", "It depends on each call's GraphQL"],
  ["when", "It depends on each call's arguments"],
];

const DIALECTS = [
  [undefined, "Plain SQL"],
  ["postgres", "PostgreSQL"],
  ["mysql", "MySQL or MariaDB"],
  ["sqlite", "SQLite"],
  ["bigquery", "BigQuery"],
  ["duckdb", "DuckDB"],
  ["oracle", "Oracle"],
  ["redshift", "Redshift"],
  ["snowflake", "Snowflake"],
  ["tsql", "SQL Server"],
  ["trino", "Trino"],
];

const RULES = {
  sql: (draft) =>
    sideBySide(
      field(draft, "read_only.sql", "Parameter with the SQL", code({ required: true, placeholder: "query" }), {
        hint: "A statement that isn't surely a read is a write.",
      }),
      field(draft, "read_only.dialect", "Dialect", choice(DIALECTS)),
    ),
  graphql: (draft) =>
    field(draft, "read_only.graphql", "Parameter with the document", code({ required: true }), {
      hint: "It is a read if all of its operations are queries.",
    }),
  when: (draft) =>
    field(draft, "read_only.when", "A read when", code({ required: true, placeholder: "method == 'GET'" }), {
      hint: "JMESPath on the arguments.",
    }),
};

export const doesBoth = (tool) => isObject(tool.read_only);
export const alwaysNeedsApproval = (tool) => Boolean(tool.approval) && !doesBoth(tool);

/** The gateway decides whether a tool is a write, so that is said only of the tool as it is saved. */
export function recordsSummary(tool, { draft, listed }) {
  const named = (list) => list.join(", ") || "no records";
  const isSaved = listed && !draft.isChanged;
  if (doesBoth(tool)) return "Each call is judged a read or a write";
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
  effect(draft),
  field(draft, "reads", "Reads", recordList("reads", "Nothing that a write can change"), {
    hint: "A stored result is dropped when a write names one of these records.",
  }),
  field(draft, "writes", "Writes", recordList("writes", "Nothing that a tool reads"), {
    hint: "Declaring this makes the tool a write, unless its effect depends on each call.",
  }),
];

function effect(draft) {
  const given = draft.value.read_only ?? undefined;
  let chosen = doesBoth(draft.value) ? Object.keys(RULES).find((way) => given[way]) : given;
  const rule = live("div", () => RULES[chosen]?.(draft));
  const change = (picked) => {
    chosen = picked;
    draft.set("read_only", chosen in RULES ? {} : chosen);
    rule.redraw();
  };
  const hint =
    "Unless you say, it changes nothing if it serves stored results, is a code or AI tool, or is a GET whose name and description don't say otherwise.";
  return [labelled("Effect", choice(EFFECTS)(chosen, change), { hint, path: "read_only" }), rule];
}

const recordList = (verb, empty) =>
  stringsIfAny("record", "order:{order_id}", {
    label: `What it ${verb}`,
    absent: "Not declared",
    listed: "These records",
    empty,
  });
