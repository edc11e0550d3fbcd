// How a tool runs: one set of fields for each kind.

import { h, live } from "../../core/dom.js";
import { choice, code, number, prose, segments, several, source, verbatim } from "../../forms/controls.js";
import { checkbox, field, labelled, sideBySide } from "../../forms/form.js";
import { members, orJson, typedMembers } from "../../forms/rows.js";
import { schemaEditor } from "./schema-editor.js";
import { kindOf, KINDS } from "./traits.js";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const PAYLOADS = [
  ["none", "Automatic"],
  ["body", "JSON"],
  ["form", "Form"],
];
const PROVIDERS = [
  ["bedrock", "Amazon Bedrock"],
  ["openai", "OpenAI-compatible server"],
];
const FIELDS = { http: httpFields, lambda: lambdaFields, code: codeFields, ai: aiFields };

export function implementationSummary(tool) {
  const request = tool.http?.url && `${(tool.http.method ?? "GET").toUpperCase()} ${tool.http.url}`;
  return [KINDS[kindOf(tool)], request ?? tool.lambda?.function ?? tool.ai?.model?.id]
    .filter(Boolean)
    .join(" · ");
}

export function implementation(context) {
  const { draft } = context;
  const fields = live("div.stack", () => {
    const kind = kindOf(draft.value);
    const placeholder = kind === "ai" ? "120" : "10";
    const hint = "1 to 840. Over 25, the tool runs in the background and callers wait for it.";
    return [
      FIELDS[kind](context),
      field(draft, "timeout", "Timeout (seconds)", number({ placeholder }), { hint }),
    ];
  });
  const kinds = oneOf(draft, "", Object.entries(KINDS), kindOf(draft.value), fields.redraw);
  return [labelled("Kind", kinds), fields];
}

/** A choice among members that exclude each other. Coming back to one brings back what it held. */
function oneOf(draft, prefix, options, current, redraw) {
  const setAside = {};
  return segments(options)(current, (chosen) => {
    setAside[current] = draft.get(prefix + current);
    // The new one comes first, so that a tool is never of no kind.
    if (chosen !== "none") draft.set(prefix + chosen, setAside[chosen] ?? {});
    draft.set(prefix + current, undefined);
    current = chosen;
    redraw();
  });
}

function httpFields({ draft, definition }) {
  const method = (value, change) => choice(METHODS)(value.toUpperCase(), change);
  const url = code({ required: true, placeholder: "https://api.example.com/orders/{order_id}" });
  const asText = (checked) => draft.set("http.response", checked ? "text" : undefined);
  return [
    h(
      "div.method-and-url",
      field(draft, "http.method", "Method", method, { fallback: "GET" }),
      field(draft, "http.url", "URL", url),
    ),
    templateHelp(definition),
    field(draft, "http.headers", "Headers", members("header"), { fallback: {} }),
    payloadFields(draft),
    basicFields(draft),
    checkbox("Take any reply as text", draft.get("http.response") === "text", asText, {
      path: "http.response",
    }),
  ];
}

function templateHelp({ environments, secrets, caches }) {
  const variables = new Set(Object.values(environments ?? {}).flatMap(Object.keys));
  const examples = [
    ["{name}", "an argument"],
    [`\${var:${[...variables][0] ?? "name"}}`, "a variable"],
    [`\${secret:${Object.keys(secrets ?? {})[0] ?? "name"}}`, "a secret"],
    [`\${cache:${Object.keys(caches ?? {})[0] ?? "name"}}`, "a cache's value"],
  ];
  const parts = examples.map(([syntax, meaning], index) => [
    index ? ", " : "",
    h("code", syntax),
    ` for ${meaning}`,
  ]);
  return h("p.hint.follows", "In the URL, headers and body, write ", parts, ".");
}

function payloadFields(draft) {
  const current = () => ["body", "form"].find((name) => draft.get(`http.${name}`) != null) ?? "none";
  const content = live("div", () => {
    if (current() === "body") return field(draft, "http.body", "JSON body", orJson(typedMembers("member")));
    if (current() === "form") return field(draft, "http.form", "Form fields", orJson(typedMembers("field")));
    return h(
      "p.hint.follows",
      "Arguments that the URL and headers don't use go to the query, or to a JSON body.",
    );
  });
  return [labelled("Body", oneOf(draft, "http.", PAYLOADS, current(), content.redraw)), content];
}

function basicFields(draft) {
  const hint = "Name a secret here. Anyone who can read the definition sees what you type.";
  const fields = live(
    "div.indented",
    () =>
      draft.get("http.basic") &&
      sideBySide(
        field(draft, "http.basic.username", "User name", code({ required: true })),
        field(draft, "http.basic.password", "Password", verbatim({ placeholder: "${secret:name}" }), { hint }),
      ),
  );
  let whileOff = {};
  const switchBasic = (isOn) => {
    if (!isOn) whileOff = draft.get("http.basic");
    draft.set("http.basic", isOn ? whileOff : undefined);
    fields.redraw();
  };
  return [
    checkbox("Use basic authentication", Boolean(draft.get("http.basic")), switchBasic, {
      path: "http.basic",
    }),
    fields,
  ];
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
  const server = live(
    "div",
    () => (draft.get("ai.model.provider") === "openai" || hasServer(draft)) && serverFields(draft),
  );
  return [
    field(draft, "ai.instruction", "Instruction", prose({ required: true }), {
      hint: "The arguments reach the model as JSON in the user message.",
    }),
    sideBySide(
      field(draft, "ai.model.provider", "Provider", choice(PROVIDERS, { required: true }), {
        after: () => switchProvider(draft, server),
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
    nestedTools(context, "ai.tools"),
    field(draft, "ai.output", "Structured output", schemaEditor("output field"), {
      hint: "With no fields, the result is the model's final text.",
    }),
  ];
}

const hasServer = (draft) => draft.get("ai.model.base_url") != null || draft.get("ai.model.api_key") != null;

function switchProvider(draft, server) {
  if (draft.get("ai.model.provider") !== "openai") {
    draft.set("ai.model.base_url", undefined);
    draft.set("ai.model.api_key", undefined);
  }
  server.redraw();
}

const serverFields = (draft) =>
  sideBySide(
    field(draft, "ai.model.base_url", "Base URL", code({ placeholder: "https://llm.example.com/v1" })),
    field(draft, "ai.model.api_key", "API key", code({ placeholder: "${secret:name}" }), {
      hint: "Name a secret here.",
    }),
  );

function nestedTools({ draft, definition, name }, path) {
  const others = Object.keys(definition.tools ?? {}).filter((other) => other !== name);
  return field(draft, path, "Tools that it may call", several(others, "This agent has no other tools."), {
    fallback: [],
  });
}
