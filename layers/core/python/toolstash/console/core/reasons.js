// The gateway's codes, in plain words.

const REASONS = {
  cold: ["First call", "Nothing was stored yet for these arguments in this scope."],
  expired: ["Expired", "The stored result had outlived its duration."],
  cleared: ["Cleared", "The cache was cleared after the result was stored."],
  edited: ["Tool edited", "The tool, its stdio server or a secret that it uses changed after the result was stored."],
  invalidated: ["Invalidated", "A write may have changed what the stored result said."],
  refresh: ["Refresh", "The caller asked for a fresh result."],
  too_old: ["Too old", "The stored result was older than the caller would accept."],
  reuse_off: ["Reuse off", "Reuse is off for this tool, so every call runs it."],
  no_person: ["No person", "The function's results are per person, and the call named nobody."],
  approval: ["Needs approval", "A call that needs approval is never reused."],
  write: ["A write", "This call was not surely a read, so it ran as a write."],
  volatile: ["Changes by itself", "This read asks for something like the time or a random value."],
  shadow: ["Shadow", "Reuse is in shadow, so every call runs the tool."],
  verify: ["Verified", "A result was stored, and the tool ran to check it."],
};

const NOT_STORED = {
  failed: "the call failed",
  looks_failed: "it looks like an error. If it isn't one, set the tool's own “Fails when” rule",
  incomplete: "the upstream said that it was incomplete (HTTP 202 or 206)",
  file: "it is a file",
  expiring_link: "it holds a link that expires",
  wrote: "the run changed something through a nested call",
  called_tools: "the function called other tools, whose results may change first",
  volatile: "it holds a value that changes by itself, such as the time",
  write_in_flight: "a write was under way, and may have changed it",
  superseded: "it was overtaken by another run, or by a change while it ran",
  store_unavailable: "the store could not be reached",
};

// These stand where a writing tool's name would.
export const OUTSIDE_WRITE = "/invalidate";
export const ANOTHER_ACCOUNT = "/another-account";

const WRITERS = { [OUTSIDE_WRITE]: "a change made elsewhere", [ANOTHER_ACCOUNT]: "another account" };

export const writerLabel = (writer) => (Object.hasOwn(WRITERS, writer) ? WRITERS[writer] : writer);

export const reasonLabel = (reason) => REASONS[reason]?.[0] ?? reason;
export const reasonSentence = (reason) => REASONS[reason]?.[1];
export const notStoredSentence = (reason) =>
  `The result was not stored, because ${NOT_STORED[reason] ?? reason}.`;

export function whyItRan({ reason, invalidated_by: writer }) {
  if (!writer) return reasonSentence(reason);
  if (writer === OUTSIDE_WRITE) return "A webhook or one of your programs reported a change made elsewhere.";
  return `A write by ${writerLabel(writer)} may have changed what the stored result said.`;
}
