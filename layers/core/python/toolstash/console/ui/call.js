// How a call went, as Try It, History and Approvals all show it.

import { h, withCode } from "../core/dom.js";
import { elapsed } from "../core/format.js";
import { asText } from "../core/json.js";
import { notStoredSentence, reasonLabel, whyItRan, writerLabel } from "../core/reasons.js";
import { jsonView, textView } from "./json-view.js";
import { badge, notice } from "./layout.js";

export const STATUSES = {
  succeeded: ["Succeeded", "neutral"],
  failed: ["Failed", "bad"],
  denied: ["Denied", "bad"],
  running: ["Running", "info"],
  run: ["With its caller", "info"],
  awaiting_approval: ["Awaiting approval", "info"],
};

export const CACHE_STATUSES = {
  hit: ["Cache hit", "good"],
  miss: ["Cache miss", "warn"],
  stale: ["Stale", "warn"],
  bypass: ["Not cached", "neutral"],
};

export const CHECKS = {
  same: ["Checked: same", "good"],
  different: ["Checked: different", "bad"],
};

const CHECK_SENTENCES = {
  same: "A hit would have given the same result.",
  different: "A hit would have given a wrong result.",
};

export const statusBadge = ({ status }) => badge(...STATUSES[status]);
export const cacheBadge = ({ cache }) => badge(...CACHE_STATUSES[cache.status]);
export const checkBadge = ({ cache }) => cache.check && badge(...CHECKS[cache.check]);

export function cacheSummary(call) {
  const { reason, invalidated_by: writer } = call.cache;
  const why = writer ? `Invalidated by ${writerLabel(writer)}` : reasonLabel(reason);
  const explained = why && h("span.muted", { title: whyItRan(call.cache) }, why);
  const ahead = call.cache.prefetched && h("span.muted", "Fetched ahead");
  return h("span.inline", cacheBadge(call), explained, ahead, checkBadge(call));
}

export function cacheExplanation({ cache, outage }) {
  const earlier = `the result of a run that began ${elapsed(cache.age * 1000)} earlier.`;
  if (cache.prefetched) return `It had been fetched ahead: this is ${earlier}`;
  if (cache.status === "hit") return `The tool did not run: this is ${earlier}`;
  if (outage) return `The run failed, so this is ${earlier}`;
  if (cache.status === "stale") return `Its run or a nested one failed, so this rests on ${earlier}`;
  return [
    whyItRan(cache),
    cache.joined && "It waited for another call's run, and shares its outcome.",
    CHECK_SENTENCES[cache.check],
    cache.stored && "The new result was stored for the next call.",
    cache.not_stored && notStoredSentence(cache.not_stored),
  ]
    .filter(Boolean)
    .join(" ");
}

export function callOutcome(call) {
  if (call.error) return failure(call.error);
  const absence = whyNoResult(call);
  return [
    absence ? h("p.muted", absence) : result(call),
    call.content && content(call.content),
    call.next_page && nextPage(call.next_page),
  ];
}

function whyNoResult({ status, hidden, withheld, truncated, result: value }) {
  if (status === "running") return "The tool is still running.";
  if (status === "run") return "Its caller is running it.";
  if (status === "awaiting_approval") return "It will run once a person approves it.";
  if (hidden) return "This tool's output is hidden from callers and from the history.";
  if (withheld)
    return "The write took effect, but its result was withheld, because it could not be redacted.";
  return truncated && value == null && "The history doesn't have this result.";
}

function result({ result: value, truncated }) {
  if (!truncated) return jsonView(value, "result");
  return [textView(asText(value), "result"), h("p.hint", "This is only the start of a long result.")];
}

const content = (blocks) => [
  h("p.hint", "Beside this result, the tool sent:"),
  ...blocks.map((block) =>
    block?.type === "text" ? textView(asText(block.text), "content") : jsonView(block, "content"),
  ),
];

const nextPage = (parameters) =>
  Object.keys(parameters).length
    ? notice("info", "The upstream has more pages. The next is at ", h("code", asText(parameters)), ".")
    : notice("info", "The upstream has more pages than were fetched.");

export function failure({ code, message, status, retry_after: retryAfter, body }) {
  const details = [code, status && `HTTP ${status}`, retryAfter && `retry after ${retryAfter}`];
  return [
    notice(
      "bad",
      message ? h("p", withCode(message)) : null,
      h("p.hint", details.filter(Boolean).join(" · ")),
    ),
    body ? textView(asText(body), "upstream reply") : null,
  ];
}
