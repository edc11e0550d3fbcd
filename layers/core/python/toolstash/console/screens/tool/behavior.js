// Whether a tool's results are reused, and who may call it.

import { post } from "../../core/api.js";
import { h, live } from "../../core/dom.js";
import { period } from "../../core/format.js";
import { choice, code, number, segments } from "../../forms/controls.js";
import { field, folded, optional, sideBySide, toggle } from "../../forms/form.js";
import { ttl } from "../../forms/ttl.js";
import { button } from "../../ui/buttons.js";
import { confirmDialog } from "../../ui/dialog.js";
import { badge } from "../../ui/layout.js";
import { toast } from "../../ui/toast.js";
import { DEFAULT_TTL, fillableCaches } from "./traits.js";
import { limitFields, limitText } from "./upstream-fields.js";
import { alwaysNeedsApproval } from "./records.js";

const SHARES = [
  ["person", "Only the same person"],
  ["account", "Everyone in the account"],
  ["environment", "Everyone in the environment"],
];
const MODES = [
  ["on", "Serve stored results"],
  ["shadow", "Shadow: only compare"],
];
const SOURCES = [
  ["ttl", "For a duration"],
  ["cache", "In a named cache"],
];
const ANNOTATIONS = {
  destructiveHint: "May destroy data",
  idempotentHint: "Safe to repeat",
  openWorldHint: "Reaches the outside world",
};
const ANSWERS = [
  [undefined, "Not said"],
  [true, "Yes"],
  [false, "No"],
];

export function behaviorSummary(tool, { definition }) {
  const { reuse, approval, internal, limit } = tool;
  const seconds = reuse?.cache ? definition.caches?.[reuse.cache]?.ttl : reuse?.ttl;
  const where = reuse?.cache ? ` in ${reuse.cache}` : "";
  const [isReused, isShadow] = [reuse && !alwaysNeedsApproval(tool), reuse?.mode === "shadow"];
  return h(
    "span.inline",
    isReused && !isShadow
      ? badge(`Caches results for ${period(seconds ?? DEFAULT_TTL)}${where}`, "good")
      : "Runs on every call",
    isReused && isShadow && badge("In shadow", "info"),
    limit && badge(limitText(limit)),
    approval && badge("Needs approval", "info"),
    internal && badge("Internal"),
  );
}

export function behavior(context) {
  const { draft } = context;
  return [
    optional(draft, "reuse", "Reuse results", () => reuseSettings(context), {
      role: "switch",
      hint: "Only for tools that change nothing: a repeated call gets the stored result.",
    }),
    limitFields(draft, "A run past the limit fails, or is served stale. Hits are free."),
    toggle(draft, "approval", "Needs approval", {
      hint: "Each call waits until a person approves it, and is never answered with a stored result.",
    }),
    toggle(draft, "internal", "Internal", {
      hint: "Only other tools and admins can call it. Agents don't see it.",
    }),
    annotationFields(draft),
  ];
}

function annotationFields(draft) {
  const hint = ([name, label]) => field(draft, `annotations.${name}`, label, choice(ANSWERS));
  return folded(
    draft,
    "Hints for MCP clients",
    ["annotations"],
    h(
      "p.hint",
      "The tool list passes these on, and the gateway doesn't act on them. Read-only follows the tool's Effect.",
    ),
    sideBySide(Object.entries(ANNOTATIONS).map(hint)),
  );
}

function reuseSettings(context) {
  const { draft } = context;
  let source = draft.value.reuse.cache ? "cache" : "ttl";
  const setAside = {};
  const input = live("div", () => (source === "cache" ? cacheField(context) : durationField(draft)));
  const switchSource = (chosen) => {
    setAside[source] = draft.value.reuse[source];
    draft.set(`reuse.${source}`, undefined);
    source = chosen;
    draft.set(`reuse.${source}`, setAside[source]);
    input.redraw();
  };
  return [
    segments(SOURCES, "Where results are kept")(source, switchSource),
    h("div.with-button", input, context.name && button("Clear cache", () => clearResults(context))),
    sideBySide(
      field(draft, "reuse.share", "Share results with", choice(SHARES), {
        fallback: "person",
        hint: "Share widely only what is the same for everyone.",
      }),
      field(draft, "reuse.stale_if_error", "Stale in an outage (seconds)", number({ placeholder: "Never" }), {
        hint: "How long past its duration a result may answer for an upstream that is down.",
      }),
    ),
    sideBySide(
      field(draft, "reuse.mode", "Mode", choice(MODES), {
        fallback: "on",
        hint: "Shadow shows what reuse would get wrong, and serves nothing. It needs a tool whose Effect is to change nothing.",
      }),
      field(draft, "reuse.verify", "Share of hits to verify", number({ placeholder: "0" }), {
        hint: "With 0.05, one hit in 20 runs instead, and is compared.",
      }),
    ),
    field(draft, "reuse.compare", "Compare", code({ placeholder: "The whole result" }), {
      hint: "JMESPath for the part that must be the same, to leave out a request ID or a timestamp.",
    }),
  ];
}

const durationField = (draft) =>
  field(draft, "reuse.ttl", "Duration (seconds)", ttl(), {
    fallback: DEFAULT_TTL,
    hint: "60 by default, and 604,800 (7 days) at most.",
  });

function cacheField({ agent, caches: all, draft }) {
  const caches = fillableCaches(all, draft.original.reuse?.cache);
  const hint = caches.length
    ? "Results last as long as the cache says, and other tools can use the latest one."
    : ["No cache is free. Create one under ", h("a", { href: agent.link("caches") }, "Caches"), "."];
  return field(draft, "reuse.cache", "Named cache", choice(caches, { required: true }), { hint });
}

async function clearResults({ agent, name }) {
  const cleared = await confirmDialog(
    {
      title: `Clear the results of ${name}?`,
      verb: "Clear cache",
      submit: () => post(agent.url("tools", name, "clear")),
    },
    h(
      "p",
      "Its next call runs the tool again, for every person and environment. The settings stay as they are.",
    ),
  );
  if (cleared) toast("Cleared.");
}
