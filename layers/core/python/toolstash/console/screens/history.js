import { adminUrl, get, list } from "../core/api.js";
import { h, live } from "../core/dom.js";
import { dollars, elapsed, moment, scopeText } from "../core/format.js";
import { replaceQuery } from "../core/routes.js";
import { choice, choiceOr, code, insist, time } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { filtered } from "../forms/filters.js";
import { field } from "../forms/form.js";
import { anyEnvironment, scopePart } from "../forms/scope.js";
import { button, iconButton } from "../ui/buttons.js";
import { CACHE_STATUSES, cacheSummary, CHECKS, statusBadge, STATUSES } from "../ui/call.js";
import { emptyState, none, pageHeader } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { rememberPlace, takePlace } from "./history/place.js";

const ANY = [undefined, "Any"];
const NESTED = "A nested call is listed as the call that it was made in. Open that to see it.";
const DEPTHS = [
  [undefined, "The call itself"],
  ["true", "It, or a nested call"],
];

export default async function historyScreen({ agent, query }) {
  const [definition, keys, adminKeys] = await Promise.all([
    get(agent.url()),
    list(agent.url("keys")),
    list(adminUrl("keys")),
  ]);
  const filters = new Draft(query);
  const labels = (statuses) => Object.entries(statuses).map(([status, [label]]) => [status, label]);
  const pick = (name, label, options) => field(filters, name, label, choice([ANY, ...options]));
  const keyNames = [
    ANY,
    ...keys.map(({ id, name }) => [id, name || id]),
    ...adminKeys.map(({ id, name }) => [id, `Admin: ${name || id}`]),
    ...Object.keys(definition.sign_in ?? {}).map((name) => [`sign_in:${name}`, `Signed in: ${name}`]),
  ];
  const keyId = code({ label: "Key ID", placeholder: "Its ID" });
  const boxes = h(
    "search.filters",
    { onchange: () => replaceQuery(filters.value) },
    pick("tool", "Tool", Object.keys(definition.tools ?? {})),
    pick("cache", "Cache", labels(CACHE_STATUSES)),
    pick("check", "Check", labels(CHECKS)),
    pick("status", "Status", labels(STATUSES)),
    field(filters, "key", "Key", choiceOr(keyNames, { label: "Key", other: "A revoked one…" }, keyId)),
    field(filters, "environment", "Environment", anyEnvironment(agent.environments, { first: [ANY] })),
    field(filters, "account", "Account", scopePart({ placeholder: "Any" })),
    field(filters, "person", "Person", scopePart({ placeholder: "Any" })),
    field(filters, "since", "From", time()),
    field(filters, "until", "Until", time()),
    field(filters, "trace_id", "Trace ID", code({ placeholder: "Any", read: readTraceId })),
    field(filters, "nested", "Match", choice(DEPTHS)),
  );
  const results = filtered(boxes, () => callList(agent, { ...filters.value }));
  return [
    pageHeader(
      { title: "History", about: "Every call, newest first." },
      iconButton("refresh", "Refresh", results.reload),
    ),
    boxes,
    h("div.card", results),
  ];
}

function readTraceId(pasted) {
  insist(/^[0-9a-f]{32}$/i.test(pasted), "A trace's ID has 32 hex digits.");
  return pasted.toLowerCase();
}

/** The gateway searches only so far at a time, so an empty page can still have older matches after it. */
async function callList(agent, filters) {
  let [items, cursor, pages] = [[], undefined, 0];
  const loadPage = async () => {
    const page = await get(agent.url("calls"), { ...filters, cursor });
    [items, cursor, pages] = [[...items, ...page.items], page.cursor, pages + 1];
  };
  const place = takePlace(agent, filters);
  const isPlaceShown = () => pages >= place.pages && items.some(({ id }) => id === place.call);
  // New calls may have pushed the one that was opened on to the next page.
  do await loadPage();
  while (place && cursor && pages <= place.pages && !isPlaceShown());
  const open = (call) => rememberPlace(agent, { filters, pages, call: call.id });
  const rows = live("div", () => {
    if (items.length) return [filters.nested && h("p.padded.hint", NESTED), callTable(agent, items, open)];
    return cursor
      ? emptyState("history", "No recent call matches", "An older one may.")
      : nothingFound(agent, filters);
  });
  const more = button("Show older calls", async () => {
    await loadPage();
    rows.redraw();
    footer.hidden = !cursor;
  });
  const footer = h("div.table-foot", { hidden: !cursor }, more);
  if (place) requestAnimationFrame(() => rows.querySelector(`a[href$="/${place.call}"]`)?.focus());
  return h("div", rows, footer);
}

function nothingFound(agent, filters) {
  if (!Object.keys(filters).length) {
    return emptyState(
      "history",
      "No calls yet",
      "A call appears here once it returns, from your agent or from Try It.",
    );
  }
  const reset = h("a.button", { href: agent.link("history") }, "Clear filters");
  const advice = "Accounts and people must match exactly. A call by another tool is shown inside its parent.";
  return emptyState("history", "No call matches", advice, reset);
}

function callTable(agent, calls, open) {
  const tool = (call) => [
    h("a.mono.name", { href: agent.link("history", call.id), onclick: () => open(call) }, call.tool),
    call.source !== "live" && none(` ${call.source}`),
  ];
  return table(
    [
      ["Tool", tool],
      ["Cache", cacheSummary],
      ["Status", (call) => (call.status === "succeeded" ? none("Succeeded") : statusBadge(call))],
      ["Scope", (call) => scopeText(call.scope), "prose"],
      ["Started", (call) => h("time", { datetime: call.started_at }, moment(call.started_at)), "number"],
      ["Time", (call) => elapsed(call.duration_ms), "number"],
      ["Cost", (call) => (call.cost > 0 ? dollars(call.cost) : none()), "number"],
    ],
    calls,
  );
}
