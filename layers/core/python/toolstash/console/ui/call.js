// How a call went, as Try It, History and Approvals all show it.

import { h, withCode } from "../core/dom.js";
import { elapsed } from "../core/format.js";
import { asText } from "../core/json.js";
import { notStoredSentence, reasonLabel, whyItRan } from "../core/reasons.js";
import { jsonView, textView } from "./json-view.js";
import { badge, notice } from "./layout.js";

export const STATUSES = {
  succeeded: ["Succeeded", "neutral"],
  failed: ["Failed", "bad"],
  denied: ["Denied", "bad"],
  running: ["Running", "info"],
  awaiting_approval: ["Awaiting approval", "info"],
};

export const CACHE_STATUSES = {
  hit: ["Cache hit", "good"],
  miss: ["Cache miss", "warn"],
  bypass: ["Not cached", "neutral"],
};

export const statusBadge = ({ status }) => badge(...STATUSES[status]);
export const cacheBadge = ({ cache }) => badge(...CACHE_STATUSES[cache.status]);

export function cacheSummary(call) {
  const { reason, invalidated_by: writer } = call.cache;
  const why = writer ? `Invalidated by ${writer}` : reasonLabel(reason);
  return h("span.inline", cacheBadge(call), why && h("span.muted", { title: whyItRan(call.cache) }, why));
}

export function cacheExplanation({ cache }) {
  if (cache.status === "hit") {
    return `The tool did not run: this is the result of a run that began ${elapsed(cache.age * 1000)} earlier.`;
  }
  const stored = cache.stored && "The new result was stored for the next call.";
  const notStored = cache.not_stored && notStoredSentence(cache.not_stored);
  return [whyItRan(cache), stored, notStored].filter(Boolean).join(" ");
}

export function callOutcome(call) {
  if (call.error) return failure(call.error);
  if (call.status === "running") return h("p.muted", "The tool is still running.");
  if (call.status === "awaiting_approval") return h("p.muted", "It will run once a person approves it.");
  if (call.hidden) return h("p.muted", "This tool's output is hidden from callers and from the history.");
  if (!call.truncated) return jsonView(call.result, "result");
  return [textView(asText(call.result), "result"), h("p.hint", "This is only the start of a long result.")];
}

function failure({ code, message, status, retry_after: retryAfter, body }) {
  const details = [code, status && `HTTP ${status}`, retryAfter && `retry after ${retryAfter}`];
  return [
    notice("bad", h("p", withCode(message)), h("p.hint", details.filter(Boolean).join(" · "))),
    body ? textView(asText(body), "upstream reply") : null,
  ];
}
