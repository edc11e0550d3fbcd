import { get } from "../core/api.js";
import { h, live } from "../core/dom.js";
import { plural } from "../core/format.js";
import { code, number } from "../forms/controls.js";
import { field } from "../forms/form.js";
import { partButtons } from "../forms/parts.js";
import { emptyCard, none, pageHeader } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { oauthFields } from "./connections/fields.js";
import { upstreamOf } from "./tool/traits.js";
import { basicFields, headersField, limitFields, limitText, serverFields, templateHelp } from "./tool/upstream-fields.js";

const UPSTREAM = {
  section: "upstreams",
  noun: "upstream",
  example: "shop",
  wide: true,
  shapesResults: true,
  fields,
  whenDeleted: "The secrets that it uses stay.",
};

export default async function upstreams({ agent, thenReload }) {
  const definition = await get(agent.url());
  const all = Object.entries(definition.upstreams ?? {}).map(([name, upstream]) => ({ ...upstream, name }));
  const users = ({ name }) => {
    const { length } = Object.values(definition.tools ?? {}).filter((tool) => upstreamOf(tool) === name);
    const href = agent.link("tools", null, { upstream: name });
    return length ? h("a", { href }, plural(length, "tool")) : none("None");
  };
  const buttons = partButtons(agent, thenReload, UPSTREAM);
  const columns = [
    ["Name", ({ name }) => h("code.name", name)],
    ["URL", ({ url, server }) => (server ? [h("code", server), " in mcp.json"] : h("code", url)), "wide"],
    ["Used by", users],
    ["Limit", ({ limit }) => (limit ? limitText(limit) : none())],
    ["Timeout", ({ timeout }) => (timeout ? `${timeout} s` : none()), "number"],
    ["Actions", ({ name }) => buttons.editAndDelete(name), "actions"],
  ];
  const about = "The URL, credentials and limit that the tools of one service share.";
  const advice = "Create one, then choose it in an HTTP or MCP tool. Importing tools makes one for you.";
  return [
    pageHeader({ title: "Upstreams", about }, buttons.create()),
    all.length ? h("div.card", table(columns, all)) : emptyCard("upstreams", "No upstreams yet", advice),
  ];
}

function fields(draft, { definition }) {
  const url = live("div", () => {
    const box = code({ required: !draft.get("server"), placeholder: "https://api.example.com/v1" });
    return field(draft, "url", "URL", box);
  });
  return [
    url,
    templateHelp(definition, "the URL and headers", { hasArguments: false }),
    headersField(draft, "headers"),
    basicFields(draft, "basic"),
    oauthFields(draft),
    serverFields(draft, "", url.redraw),
    limitFields(draft, "The runs of all its tools count together. Hits are free."),
    field(draft, "timeout", "Timeout (seconds)", number({ placeholder: "10" }), {
      hint: "For its tools that have none of their own.",
    }),
  ];
}
