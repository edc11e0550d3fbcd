// The fields that upstreams share with the tools that call one.

import { h } from "../../core/dom.js";
import { count, period } from "../../core/format.js";
import { choice, code, number, verbatim } from "../../forms/controls.js";
import { field, optional, sideBySide } from "../../forms/form.js";
import { members } from "../../forms/rows.js";
import { LEVELS } from "../../forms/scope.js";

export const headersField = (draft, path) =>
  field(draft, path, "Headers", members("header"), { fallback: {} });

export const basicFields = (draft, path) =>
  optional(draft, path, "Use basic authentication", () =>
    sideBySide(
      field(draft, `${path}.username`, "User name", code({ required: true })),
      field(draft, `${path}.password`, "Password", verbatim({ placeholder: "${secret:name}" }), {
        hint: "Name a secret here. Anyone who can read the definition sees what you type.",
      }),
    ),
  );

/** In place of a URL. `prefix` leads to the fields, and `after` runs when the server's name changes. */
export const serverFields = (draft, prefix, after) => [
  field(draft, `${prefix}server`, "Stdio server", code({ placeholder: "None" }), {
    hint: "In place of a URL, the name of an MCP server in mcp.json. Only that file says what command runs.",
    after,
  }),
  field(draft, `${prefix}env`, "Its variables", members("variable"), { fallback: {} }),
];

export function limitFields(draft, hint) {
  const fields = () =>
    sideBySide(
      field(draft, "limit.runs", "Most runs", number({ required: true, placeholder: "100" })),
      field(draft, "limit.seconds", "Within (seconds)", number({ required: true, placeholder: "60" })),
      field(draft, "limit.per", "Counted per", choice(LEVELS), { fallback: "environment" }),
    );
  return optional(draft, "limit", "Limit runs", fields, { hint });
}

export function limitText({ runs, seconds, per = "environment" }) {
  return runs && seconds ? `${count(runs)} in ${period(seconds)} per ${per}` : "Limited";
}

/** `places` says where templates may stand. Only a tool has arguments. */
export function templateHelp({ environments, secrets, caches }, places, { hasArguments = true } = {}) {
  const variables = Object.values(environments ?? {}).flatMap(Object.keys);
  const examples = [
    hasArguments && ["{name}", "an argument"],
    [`\${var:${variables[0] ?? "name"}}`, "a variable"],
    [`\${secret:${Object.keys(secrets ?? {})[0] ?? "name"}}`, "a secret"],
    [`\${cache:${Object.keys(caches ?? {})[0] ?? "name"}}`, "a cache's value"],
  ];
  const part = ([syntax, meaning], index) => [index ? ", " : "", h("code", syntax), ` for ${meaning}`];
  return h("p.hint.follows", `In ${places}, write `, examples.filter(Boolean).map(part), ".");
}
