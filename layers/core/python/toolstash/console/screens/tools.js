import { get, list, post } from "../core/api.js";
import { fill, h, live, withCode } from "../core/dom.js";
import { period, plural } from "../core/format.js";
import { KINDS } from "../core/kinds.js";
import { replaceQuery } from "../core/routes.js";
import { text } from "../forms/controls.js";
import { icon } from "../ui/icons.js";
import { badge, emptyCard, emptyState, none, notice, pageHeader } from "../ui/layout.js";
import { named, table } from "../ui/table.js";
import { foundBy, upstreamOf } from "./tool/traits.js";
import { alwaysNeedsApproval, doesBoth } from "./tool/records.js";

export default async function tools({ agent, query }) {
  const all = await list(agent.url("tools"));
  const create = (label) => h("a.button.primary", { href: agent.link("new-tool") }, icon("plus"), label);
  const importing = h("a.button", { href: agent.link("import") }, "Import");
  const { upstream } = query;
  const about = upstream
    ? ["Those of the upstream ", h("code", upstream), ". ", h("a", { href: agent.link("tools") }, "Show all")]
    : "What your agent can call, over REST or MCP.";
  if (!all.length) {
    const advice = "A tool is an HTTP request, an MCP server's tool, a function, a script or a model.";
    const empty = emptyCard("tools", "No tools yet", advice, create("Create a tool"));
    return [pageHeader({ title: "Tools", about }, importing), empty];
  }
  let search = query.search;
  const offered = all.filter((tool) => !upstream || upstreamOf(tool) === upstream);
  const found = live("div.card", () => toolTable(agent, offered.filter(foundBy(search))));
  const searchBox = text({ type: "search", label: "Search tools", placeholder: "Search tools" })(
    search,
    (typed) => {
      search = typed;
      replaceQuery({ search, upstream });
      found.redraw();
    },
  );
  const header = pageHeader({ title: "Tools", about }, searchBox, importing, create("New tool"));
  return [header, warningsAbout(agent), found];
}

/** Checking a large agent takes a while, so the list doesn't wait for it. */
function warningsAbout(agent) {
  const element = h("div");
  get(agent.url())
    .then((definition) => post(agent.url("check"), definition))
    .then(
      ({ warnings }) => warningList(agent, warnings),
      (error) => notice("bad", withCode(error.message)),
    )
    .then((content) => fill(element, content));
  return element;
}

function warningList(agent, warnings) {
  const place = ({ path: [part, name], place }) =>
    part === "tools" ? h("a.mono", { href: agent.link("tools", name) }, name) : h("code", place);
  const items = warnings.map((warning) => h("li", place(warning), ": ", withCode(warning.message)));
  const summary = h("summary", `${plural(warnings.length, "warning")} about this agent`);
  return (
    items.length > 0 && notice("warn", h("details", { open: items.length <= 3 }, summary, h("ul", items)))
  );
}

function toolTable(agent, tools) {
  if (!tools.length) return emptyState("tools", "No tool matches", "Search looks at names and descriptions.");
  const name = (tool) => h("a.mono", { href: agent.link("tools", tool.name) }, tool.name);
  return table(
    [
      ["Name", (tool) => named(name(tool), tool.description), "wide"],
      [
        "Kind",
        (tool) => [KINDS[tool.kind], tool.http && none(` ${(tool.http.method ?? "GET").toUpperCase()}`)],
      ],
      ["Reuse", reuseSummary],
      ["Behavior", (tool) => h("span.inline", traits(tool))],
    ],
    tools,
  );
}

function reuseSummary(tool) {
  const { effective_ttl: ttl, reuse } = tool;
  if (!ttl) return none("Off");
  if (alwaysNeedsApproval(tool)) return none("Never, as it needs approval");
  if (reuse.mode === "shadow") return badge("In shadow", "info");
  return h("span.inline", badge(period(ttl), "good"), reuse.cache && h("code.muted", reuse.cache));
}

function effect(tool) {
  if (doesBoth(tool)) return badge("Read or write", "warn");
  if (tool.is_write) return badge("Write", "warn");
  return tool.may_write ? badge("May write", "warn") : badge("Read");
}

const traits = (tool) => [
  effect(tool),
  tool.approval && badge("Needs approval", "info"),
  tool.limit && badge("Limited"),
  tool.internal && badge("Internal"),
  tool.hide_output && badge("Hidden output"),
];
