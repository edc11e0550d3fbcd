import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { scopeText } from "../core/format.js";
import { iconButton } from "../ui/buttons.js";
import { card, emptyCard, notice, padded, pageHeader, when } from "../ui/layout.js";
import { decisionButtons, warnings, whatWillRun } from "./call/decision.js";

// Each call's arguments take a request of their own.
const MOST_SHOWN = 25;

export default async function approvals({ agent, reload }) {
  const filter = { status: "awaiting_approval" };
  const { items, cursor } = await get(agent.url("calls"), { ...filter, limit: MOST_SHOWN });
  const described = await Promise.all(items.map(({ id }) => get(agent.url("calls", id))));
  // Someone may have decided one since it was listed.
  const calls = described.filter(({ status }) => status === filter.status);
  const waitingCard = (call) => {
    const about = [
      `${scopeText(call.scope)} · asked `,
      h("a", { href: agent.link("history", call.id) }, when(call.started_at)),
    ];
    const actions = decisionButtons(agent, call, reload);
    return card({ title: call.tool, about, actions }, padded(warnings(agent, call), whatWillRun(call)));
  };
  const advice =
    "Turn on “Needs approval” in a tool's Behavior section, and its calls wait here for a person.";
  const rest = h("a", { href: agent.link("history", null, filter) }, "Look in the history.");
  const about = "Calls that wait for a person. Each can be approved for 24 hours.";
  return [
    pageHeader({ title: "Approvals", about }, iconButton("refresh", "Refresh", reload)),
    calls.length ? calls.map(waitingCard) : emptyCard("approvals", "Nothing is waiting", advice),
    cursor && notice("info", "Older calls may be waiting too. ", rest),
  ];
}
