// The fields of the kinds that send a request: `http` and `mcp`.

import { h, live } from "../../core/dom.js";
import { choice, code, number, segments, source } from "../../forms/controls.js";
import { field, folded, labelled, optional, sideBySide, toggle } from "../../forms/form.js";
import { oneOf } from "../../forms/one-of.js";
import { members, orJson, strings, typedMembers } from "../../forms/rows.js";
import { basicFields, headersField, serverFields, templateHelp } from "./upstream-fields.js";

const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const BODIES = [
  ["none", "Automatic"],
  ["body", "JSON"],
  ["form", "Form"],
  ["multipart", "Multipart"],
  ["text", "Text", ""],
  ["binary", "Binary", ""],
];
const STYLES = [
  ["repeat", "Repeat the name"],
  ["comma", "Commas: a,b"],
  ["space", "Spaces: a b"],
  ["pipe", "Pipes: a|b"],
  ["tab", "Tabs"],
  ["brackets", "Brackets: name[key]=value"],
  ["json", "JSON"],
];
const READINGS = [
  [undefined, "What its Content-Type says"],
  ["json", "JSON"],
  ["text", "Text"],
];
const NEXT_PAGES = [
  ["link", "The Link header"],
  ["cursor", "A cursor in the page"],
];

export function httpFields(context) {
  const { draft, definition } = context;
  const method = (value, change) => choice(METHODS)(value.toUpperCase(), change);
  const [upstream, url] = address(context, "http", {
    alone: "https://api.example.com/orders/{order_id}",
    added: "/orders/{order_id}",
  });
  return [
    upstream,
    h("div.method-and-url", field(draft, "http.method", "Method", method, { fallback: "GET" }), url),
    templateHelp(definition, "the URL, query, headers and body"),
    field(draft, "http.query", "Query", orJson(typedMembers("query field")), { fallback: {} }),
    headersField(draft, "http.headers"),
    bodyFields(draft),
    basicFields(draft, "http.basic"),
    optional(draft, "http.paginate", "Fetch further pages", () => pageFields(draft), {
      hint: "The result is their lists, joined. One failed page fails the call.",
    }),
    rareFields(draft),
  ];
}

export function mcpFields(context) {
  const { draft, definition } = context;
  return [
    address(context, "mcp", { alone: "https://tools.example.com/mcp", added: "" }),
    templateHelp(definition, "the URL and headers"),
    field(draft, "mcp.tool", "Name on the server", code({ required: true })),
    headersField(draft, "mcp.headers"),
    basicFields(draft, "mcp.basic"),
    toggle(draft, "mcp.task", "Call it as a task", { hint: "Some servers require this of slow tools." }),
  ];
}

/** The upstream, and the URL, whose meaning depends on it. */
function address({ agent, draft, definition }, kind, placeholders) {
  const upstreams = definition.upstreams ?? {};
  const url = live("div", () => {
    const { url: base, server } = upstreams[draft.get(`${kind}.upstream`)] ?? {};
    const required = !(base || server || draft.get(`${kind}.server`));
    const box = code({ required, placeholder: required ? placeholders.alone : placeholders.added });
    return field(draft, `${kind}.url`, "URL", box, { hint: base && ["It follows ", h("code", base), "."] });
  });
  const hint = [
    "An ",
    h("a", { href: agent.link("upstreams") }, "upstream"),
    " supplies the URL and credentials that a service's tools share. What is set here wins.",
  ];
  const names = choice([[undefined, "None"], ...Object.keys(upstreams)]);
  const upstream = field(draft, `${kind}.upstream`, "Upstream", names, { hint, after: url.redraw });
  return [upstream, url, kind === "mcp" && serverFields(draft, "mcp.", url.redraw)];
}

function bodyFields(draft) {
  let [current] = BODIES.find(([name]) => draft.get(`http.${name}`) != null) ?? BODIES[0];
  const named = (label, noun, hint) =>
    field(draft, `http.${current}`, label, orJson(typedMembers(noun)), { hint });
  const fields = {
    none: () =>
      h("p.hint.follows", "Arguments that are used nowhere else go to the query, or to a JSON body."),
    body: () => named("JSON body", "member"),
    form: () => named("Form fields", "field"),
    multipart: () => named("Fields and files", "field"),
    text: () =>
      field(draft, "http.text", "Text body", source({ required: true }), {
        hint: "It is sent as it is, under the Content-Type in the headers. Arguments inside XML are escaped.",
      }),
    binary: () =>
      field(draft, "http.binary", "Binary body", code({ required: true, placeholder: "{content}" }), {
        hint: "Base64, which is sent as the bytes that it stands for.",
      }),
  };
  const content = live("div", () => fields[current]());
  const show = (chosen) => {
    current = chosen;
    content.redraw();
  };
  return [labelled("Body", oneOf(draft, "http.", BODIES, current, show)), content];
}

function pageFields(draft) {
  const path = "http.paginate.next";
  const hasCursor = () => (draft.get(path) ?? "link") !== "link";
  let setAside = {};
  const cursor = live(
    "div",
    () =>
      hasCursor() &&
      sideBySide(
        field(draft, `${path}.cursor`, "Cursor", code({ required: true, placeholder: "meta.next" }), {
          hint: "JMESPath on a page. Finding nothing ends the paging.",
        }),
        field(draft, `${path}.parameter`, "Sent as", code({ placeholder: "after" }), {
          hint: "An argument or a query field. Without one, the cursor is a URL.",
        }),
      ),
  );
  const choose = (chosen) => {
    if (hasCursor()) setAside = draft.get(path);
    draft.set(path, chosen === "link" ? chosen : setAside, "link");
    cursor.redraw();
  };
  return [
    labelled("Next page", segments(NEXT_PAGES)(hasCursor() ? "cursor" : "link", choose), { path }),
    cursor,
    sideBySide(
      field(draft, "http.paginate.items", "Items", code({ placeholder: "The whole page" }), {
        hint: "JMESPath to a page's list.",
      }),
      field(draft, "http.paginate.max_pages", "Most pages", number({ placeholder: "10" })),
    ),
  ];
}

function rareFields(draft) {
  const style = (value, change) =>
    choice(STYLES, { label: "Style", required: true })(value || undefined, change);
  return folded(
    draft,
    "Cookies, list styles and the reply",
    ["http.cookies", "http.styles", "http.response", "http.response_headers"],
    field(draft, "http.cookies", "Cookies", orJson(typedMembers("cookie")), { fallback: {} }),
    field(draft, "http.styles", "List styles", members("styled argument", { valueControl: style }), {
      fallback: {},
      hint: "How an argument that is a list or an object is written.",
    }),
    field(draft, "http.response", "Read the reply as", choice(READINGS)),
    field(draft, "http.response_headers", "Reply headers to keep", strings("reply header", "ETag"), {
      fallback: [],
      hint: "With any, the result becomes {body, headers}.",
    }),
  );
}
