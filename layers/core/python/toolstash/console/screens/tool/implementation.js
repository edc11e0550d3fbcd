// How a tool runs: one set of fields for each kind.

import { h, live } from "../../core/dom.js";
import { kindOf, KINDS } from "../../core/kinds.js";
import { choice, code, number, prose, several, source } from "../../forms/controls.js";
import { field, labelled, sideBySide } from "../../forms/form.js";
import { oneOf } from "../../forms/one-of.js";
import { orJson, typedMembers } from "../../forms/rows.js";
import { httpFields, mcpFields } from "./http.js";
import { schemaEditor } from "./schema-editor.js";

const PROVIDERS = [
  ["bedrock", "Amazon Bedrock"],
  ["openai", "OpenAI-compatible server"],
];
const DEFAULT_TIMEOUTS = { ai: "120", http: "The upstream's, or 10", mcp: "The upstream's, or 10" };
const FIELDS = {
  http: httpFields,
  mcp: mcpFields,
  lambda: lambdaFields,
  code: codeFields,
  ai: aiFields,
  caller: callerFields,
};

export function implementationSummary(tool) {
  const { http, mcp, lambda, ai } = tool;
  const request = http?.url && `${(http.method ?? "GET").toUpperCase()} ${http.url}`;
  const target = request ?? mcp?.tool ?? lambda?.function ?? ai?.model?.id;
  return [KINDS[kindOf(tool)], (http ?? mcp)?.upstream, target].filter(Boolean).join(" · ");
}

export function implementation(context) {
  const { draft } = context;
  const fields = live("div.stack", () => {
    const kind = kindOf(draft.value);
    const placeholder = DEFAULT_TIMEOUTS[kind] ?? "10";
    const hint = timeoutHint(kind);
    return [
      FIELDS[kind](context),
      field(draft, "timeout", "Timeout (seconds)", number({ placeholder }), { hint }),
    ];
  });
  const kinds = oneOf(draft, "", Object.entries(KINDS), kindOf(draft.value), fields.redraw);
  return [labelled("Kind", kinds), fields];
}

function timeoutHint(kind) {
  if (kind === "caller") return "1 to 840. How long other callers wait for a run that has gone silent.";
  return "1 to 840. Over 25, the tool runs in the background and callers wait for it.";
}

function callerFields() {
  return h(
    "p.muted",
    ["It runs in your agent's own process, as a function marked with ", h("code", "@client.function"), ". "],
    "The gateway keeps its results. The agent's key must be allowed to run tools itself.",
  );
}

function lambdaFields({ draft }) {
  const hint = "A name or an ARN, which the stack's settings must allow. It gets the arguments as its event.";
  return field(draft, "lambda.function", "Function", code({ required: true }), { hint });
}

function codeFields(context) {
  const placeholder =
    "const order = await tools.get_order({order_id: args.order_id});\nreturn order.days_open > 5;";
  const hint =
    "The body of an async JavaScript function with args, tools and console.log. It has no network or files.";
  return [
    field(context.draft, "code.source", "Source", source({ required: true, placeholder }), { hint }),
    nestedTools(context, "code.tools"),
  ];
}

function aiFields(context) {
  const { draft } = context;
  const server = serverFields(draft);
  return [
    field(draft, "ai.instruction", "Instruction", prose({ required: true }), {
      hint: "The arguments reach the model as JSON in the user message.",
    }),
    sideBySide(
      field(draft, "ai.model.provider", "Provider", choice(PROVIDERS, { required: true }), {
        after: server.follow,
      }),
      field(draft, "ai.model.id", "Model ID", code({ required: true })),
    ),
    server,
    sideBySide(
      field(draft, "ai.model.price.input", "Input price", number({ placeholder: "0" }), {
        hint: "US dollars per million tokens.",
      }),
      field(draft, "ai.model.price.output", "Output price", number({ placeholder: "0" })),
      field(draft, "ai.max_steps", "Most steps", number({ placeholder: "10" })),
    ),
    field(draft, "ai.model.options", "Options", orJson(typedMembers("option")), {
      fallback: {},
      hint: "They go to the provider as they are, such as reasoning_effort or inferenceConfig.",
    }),
    nestedTools(context, "ai.tools"),
    field(draft, "ai.output", "Structured output", schemaEditor("output field"), {
      hint: "With no fields, the result is the model's final text.",
    }),
  ];
}

/** Only one provider takes them. `follow()` sets them aside while another is chosen. */
function serverFields(draft) {
  const paths = ["ai.model.base_url", "ai.model.api_key"];
  const hasServer = () => draft.get("ai.model.provider") === "openai";
  let setAside = [];
  const element = live(
    "div",
    () =>
      hasServer() &&
      sideBySide(
        field(draft, paths[0], "Base URL", code({ placeholder: "https://llm.example.com/v1" })),
        field(draft, paths[1], "API key", code({ placeholder: "${secret:name}" }), {
          hint: "Name a secret here.",
        }),
      ),
  );
  element.follow = () => {
    if (!hasServer()) setAside = paths.map((path) => draft.get(path));
    paths.forEach((path, index) => draft.set(path, hasServer() ? setAside[index] : undefined));
    element.redraw();
  };
  return element;
}

function nestedTools({ draft, definition, name }, path) {
  const { tools = {} } = definition;
  const others = Object.keys(tools).filter((other) => other !== name && !tools[other].caller);
  return field(draft, path, "Tools that it may call", several(others, "This agent has no other tools."), {
    fallback: [],
  });
}
