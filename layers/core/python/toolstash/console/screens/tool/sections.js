// The tool form, as sections whose closed headers say what is inside.

import { h } from "../../core/dom.js";
import { capital, dollars, plural } from "../../core/format.js";
import { withMember } from "../../core/json.js";
import { choice, code, number, prose, readNumber, several, text } from "../../forms/controls.js";
import { field, labelled, sideBySide, toggle } from "../../forms/form.js";
import { members, orJson, rows, typedMembers } from "../../forms/rows.js";
import { icon } from "../../ui/icons.js";
import { behavior, behaviorSummary } from "./behavior.js";
import { implementation, implementationSummary } from "./implementation.js";
import { prefetch, prefetchSummary } from "./prefetch.js";
import { records, recordsSummary } from "./records.js";
import { schemaEditor } from "./schema-editor.js";
import { HISTORIES } from "./traits.js";

const CONTEXTS = [
  [undefined, "Decide from reuse"],
  ["prefer", "Use the remembered result"],
  ["fresh", "Always call again"],
  ["skip", "Don't remember results"],
];

/** `context` has the `agent` and its surroundings, the tool's `draft`, `name` and `listed` form, and the `opened` titles. */
export function toolSections(context) {
  const { draft, opened } = context;
  const section = (title, summarize, content) => {
    const summary = h("span.summary");
    const update = () => summary.replaceChildren(summarize(draft.value, context) || "");
    draft.addEventListener("change", update);
    update();
    const ontoggle = ({ target }) => (target.open ? opened.add(title) : opened.delete(title));
    const header = h("summary", icon("chevron"), h("h2", title), summary);
    return h(
      "details.section",
      { open: opened.has(title), ontoggle },
      header,
      h("div.stack", content(context)),
    );
  };
  return h(
    "div.card.sections",
    section(
      "Basics",
      (tool) => plural(Object.keys(tool.parameters?.properties ?? {}).length, "parameter"),
      basics,
    ),
    section("Implementation", implementationSummary, implementation),
    section("Behavior", behaviorSummary, behavior),
    section("Records", recordsSummary, records),
    section("Fetch ahead", prefetchSummary, prefetch),
    section("Result", resultSummary, result),
    section("Conversation", conversationSummary, conversation),
    section("Tests", (tool) => (tool.tests?.length ? plural(tool.tests.length, "test") : "None"), tests),
  );
}

const basics = ({ draft, nameField }) => [
  nameField,
  field(draft, "description", "Description", prose(), {
    hint: "The model reads this to decide when to call the tool.",
  }),
  field(draft, "parameters", "Parameters", schemaEditor("parameter")),
];

function resultSummary(tool) {
  const parts = [
    tool.select && "trimmed",
    tool.fails_when && "own failure rule",
    tool.hide_output && "hidden",
    tool.history === "summary" && "kept out of the history",
    tool.cost > 0 && `${dollars(tool.cost)} a run`,
  ];
  return capital(parts.filter(Boolean).join(", ")) || "Returned as it comes";
}

const resultChars = code({
  placeholder: "What the agent's settings say",
  read: (typed) => (typed.toLowerCase() === "all" ? null : readNumber(typed)),
  show: (value) => (value === null ? "all" : String(value)),
});

const result = ({ draft }) => [
  field(draft, "select", "Select", code({ placeholder: "{state: state, eta: shipping.eta}" }), {
    hint: "JMESPath that trims a good result before it is stored and returned.",
  }),
  field(draft, "fails_when", "Fails when", code({ placeholder: "status == 'error'" }), {
    hint: "JMESPath on the raw result. Where it is truthy the call fails, and nothing is stored.",
  }),
  field(draft, "cost", "Cost per run (US dollars)", number({ placeholder: "0" }), {
    hint: "Each hit adds this to the cost saved.",
  }),
  field(draft, "result_chars", "Characters of a result for a model", resultChars, {
    hint: "A longer result reaches a model as a preview. Enter a number, or all.",
  }),
  toggle(draft, "hide_output", "Hide the output", {
    hint: "Callers and the history never see it. Other tools can still use it through its cache.",
  }),
  field(
    draft,
    "history",
    "The history keeps",
    choice([[undefined, "What the agent's settings say"], ...HISTORIES]),
  ),
  field(
    draft,
    "saves",
    "Save into secrets",
    members("secret", { placeholders: ["refresh_token", "/refresh_token"] }),
    {
      fallback: {},
      hint: "For a tool that fills a credential: replaces a secret with the part of the reply at a JSON Pointer.",
    },
  ),
];

function conversationSummary({ context, reuse }) {
  const advice = context ?? (reuse && "prefer");
  return advice ? CONTEXTS.find(([key]) => key === advice)[1] : "Left to the model";
}

const conversation = ({ draft, definition }) => [
  field(draft, "context", "Advice to the model", choice(CONTEXTS), {
    hint: "A conversation remembers its results, and shows them to the model with this advice. Without reuse, the default leaves it to the model.",
  }),
  field(draft, "context_note", "Note to the model", prose()),
  field(
    draft,
    "accepts_caches",
    "Caches accepted as arguments",
    several(Object.keys(definition.caches ?? {}), "This agent has no caches."),
    {
      fallback: [],
      hint: "A caller may pass one of these caches' IDs as an argument, to stand for its current value.",
    },
  ),
];

function tests({ draft }) {
  const list = rows({ noun: "test", look: "boxed", blank: () => ({}), cells: testFields });
  const hint = "A test passes if its call succeeds and Expect, a JMESPath on the result, is truthy.";
  return field(draft, "tests", "Tests", list, { fallback: [], hint });
}

function testFields(test, update) {
  const part = (key, label, control) =>
    labelled(
      label,
      control(test[key], (value) => update((test = withMember(test, key, value)))),
      { step: key },
    );
  return [
    sideBySide(
      part("name", "Test name", text({ required: true })),
      part("expect", "Expect", code({ placeholder: "state == 'shipped'" })),
    ),
    part("arguments", "Arguments", orJson(typedMembers("argument"))),
  ];
}
