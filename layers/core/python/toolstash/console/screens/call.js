import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { dollars, elapsed, moment } from "../core/format.js";
import { copyable, iconButton } from "../ui/buttons.js";
import {
  cacheBadge,
  cacheExplanation,
  cacheSummary,
  callOutcome,
  checkBadge,
  failure,
  statusBadge,
} from "../ui/call.js";
import { jsonView, textView } from "../ui/json-view.js";
import { card, facts, meter, none, padded, pageHeader } from "../ui/layout.js";
import { decisionButtons, warnings } from "./call/decision.js";
import { differenceCards } from "./call/difference.js";
import { wayBack } from "./history/place.js";

export default async function callScreen({ agent, id, reload }) {
  const call = await get(agent.url("calls", id));
  const header = pageHeader(
    {
      title: h("span.mono", call.tool),
      parent: ["History", wayBack(agent)],
      badges: [statusBadge(call), cacheBadge(call), checkBadge(call)],
    },
    ["running", "run"].includes(call.status) && iconButton("refresh", "Refresh", reload),
    call.parent && h("a.button", { href: agent.link("history", call.parent) }, "Open parent call"),
    h("a.button", { href: agent.link("tools", call.tool) }, "Open tool"),
    call.status === "awaiting_approval" && decisionButtons(agent, call, reload),
  );
  const reused = call.reused && [
    " ",
    h("a", { href: agent.link("history", call.reused) }, "Open the run that it reused"),
  ];
  return [
    header,
    warnings(agent, call),
    h("div.card", padded(h("p.lead", cacheExplanation(call), reused), callFacts(agent, call))),
    call.difference && differenceCards(agent, call),
    call.outage && card({ title: "Why the run failed" }, padded(failure(call.outage))),
    call.children.length > 0 &&
      card({ title: "Nested calls" }, padded(h("ul.tree", branch(agent, call, call)))),
    h(
      "div.columns",
      card({ title: "Arguments" }, padded(callArguments(call))),
      card({ title: call.error ? "Error" : "Result" }, padded(callOutcome(call))),
    ),
    call.logs.length > 0 && card({ title: "Logs" }, padded(textView(call.logs.join("\n"), "logs"))),
  ];
}

function callArguments(call) {
  if (call.arguments) return jsonView(call.arguments, "arguments");
  return none(
    call.hidden && call.parent ? "Hidden with its parent's output." : "The history doesn't have them.",
  );
}

const keyLink = (agent, { key_id: id, key_name: name }) => [
  h("a", { href: agent.link("history", null, { key: id }), title: "Show its calls" }, name || h("code", id)),
  Boolean(name) && h("p.hint", h("code", id)),
];

const callFacts = (agent, call) =>
  facts([
    ["Started", moment(call.started_at)],
    ["Time", elapsed(call.duration_ms)],
    ["Cost", dollars(call.cost)],
    ["Time saved", call.saved_ms > 0 && elapsed(call.saved_ms)],
    ["Cost saved", call.saved_cost > 0 && dollars(call.saved_cost)],
    ["Environment", call.scope.environment],
    ["Account", call.scope.account],
    ["Person", call.scope.person],
    ["Conversation", call.conversation],
    ["Source", { live: "Live", try: "Try It", test: "Test", prefetch: "Prefetch" }[call.source]],
    ["Fetched ahead after", call.prefetched_after],
    ["Key", call.key_id && keyLink(agent, call)],
    [call.status === "denied" ? "Denied by" : "Approved by", call.decided_by],
    ["Decided", call.decided_at && moment(call.decided_at)],
    ["Reason", call.reason],
    ["Trace ID", call.trace_id && copyable(call.trace_id, "the trace's ID")],
    ["Call ID", copyable(call.id, "the call's ID")],
  ]);

function branch(agent, call, root) {
  const name =
    call === root
      ? h("code.name", call.tool)
      : h("a.mono.name", { href: agent.link("history", call.id) }, call.tool);
  const share = root.duration_ms > 0 ? Math.min(1, call.duration_ms / root.duration_ms) : 0;
  return h(
    "li",
    h(
      "div.node",
      h("span.inline", name, call.status !== "succeeded" && statusBadge(call), cacheSummary(call)),
      h(
        "span.measures",
        meter(share, call.cache.status === "hit" ? "good" : "neutral"),
        h("span", elapsed(call.duration_ms)),
        h("span", dollars(call.cost)),
      ),
    ),
    call.children.length > 0 &&
      h(
        "ul",
        call.children.map((child) => branch(agent, child, root)),
      ),
  );
}
