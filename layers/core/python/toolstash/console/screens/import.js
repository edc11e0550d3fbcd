// Importing tools in two steps: the gateway lists what a source offers, and the operator picks from that.

import { post } from "../core/api.js";
import { fill, h, live, withCode } from "../core/dom.js";
import { plural } from "../core/format.js";
import { code, name, segments, source } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { field, folded, form, labelled, sideBySide, submitButton, toggle } from "../forms/form.js";
import { oneOf } from "../forms/one-of.js";
import { members } from "../forms/rows.js";
import { card, notice, padded, pageHeader } from "../ui/layout.js";
import { pickForm, skippedList } from "./import/pick.js";

const KINDS = [
  ["openapi", "OpenAPI or Swagger"],
  ["mcp", "MCP server"],
];
const ORIGINS = [
  ["source", "From a URL", ""],
  ["document", "Paste a document", ""],
];
const WORDS = {
  openapi: { url: "https://api.example.com/openapi.json", document: "JSON or YAML." },
  mcp: { url: "https://tools.example.com/mcp", document: "The server's reply to tools/list, as JSON." },
};

export default async function importTools({ agent }) {
  const draft = new Draft({ kind: "openapi" });
  // It outlasts a change of source, such as a corrected prefix.
  const choices = new Draft({ only: [] });
  const picking = h("div");
  const done = (report) => fill(steps, outcome(agent, report));
  const submit = async () => {
    const offer = await post(agent.url("import"), { ...draft.value, dry_run: true });
    const send = () => post(agent.url("import"), { ...draft.value, ...choices.value }).then(done);
    fill(picking, pickForm(offer, choices, send)).scrollIntoView({ block: "start" });
  };
  draft.addEventListener("change", () => fill(picking));
  const fields = card(
    { title: "Source" },
    padded(sourceFields(draft), h("div", submitButton("List its tools"))),
  );
  const steps = h("div.stack", form({ submit }, fields), picking);
  const about = "They become ordinary tools, with one upstream. Nothing is added until you have picked them.";
  return h(
    "div.stack.reading-width",
    pageHeader({ title: "Import tools", about, parent: ["Tools", agent.link("tools")] }),
    steps,
  );
}

function sourceFields(draft) {
  let origin = "source";
  const where = live("div.stack", () => {
    const words = WORDS[draft.value.kind];
    if (origin === "document") {
      return field(draft, "document", "Document", source({ required: true }), { hint: words.document });
    }
    return [
      field(draft, "source", "URL", code({ required: true, placeholder: words.url })),
      folded(
        draft,
        "It is private",
        ["headers"],
        field(
          draft,
          "headers",
          "Headers",
          members("header", { placeholders: ["Authorization", "Bearer …"] }),
          {
            fallback: {},
            hint: "They are sent to read it, and never stored.",
          },
        ),
      ),
    ];
  });
  const accounts = live(
    "div",
    () =>
      draft.value.kind === "openapi" &&
      toggle(draft, "oauth", "People connect their own accounts", {
        hint: "By the document's OAuth flow, in place of one token for everyone.",
      }),
  );
  const changeKind = () => {
    draft.set("oauth", undefined);
    where.redraw();
    accounts.redraw();
  };
  const show = (chosen) => {
    origin = chosen;
    where.redraw();
  };
  return [
    sideBySide(
      field(draft, "kind", "Kind", segments(KINDS), { after: changeKind }),
      labelled("Read it", oneOf(draft, "", ORIGINS, origin, show)),
    ),
    where,
    sideBySide(
      field(draft, "as", "Name of the service", name({ placeholder: "shop" }), {
        hint: "Its upstream and secrets are named after it.",
      }),
      field(draft, "prefix", "Prefix for tool names", code({ placeholder: "None" })),
    ),
    accounts,
  ];
}

function outcome(agent, { imported, skipped, notes, upstreams, unset_secrets: unset }) {
  const secrets = [
    withCode(`Their calls fail until you set ${unset.map((each) => `\`${each}\``).join(", ")}. `),
    h("a", { href: agent.link("secrets") }, "Open secrets"),
  ];
  const href = agent.link("tools", null, { upstream: Object.keys(upstreams)[0] });
  return card(
    { title: `Imported ${plural(imported.length, "tool")}` },
    padded(
      unset.length > 0 && notice("warn", secrets),
      skippedList(skipped, notes),
      h("div", h("a.button.primary", { href }, "Open the tools")),
    ),
  );
}
