// Whether a tool's results are reused, and who may call it.

import { post } from "../../core/api.js";
import { h, live } from "../../core/dom.js";
import { period } from "../../core/format.js";
import { choice, segments } from "../../forms/controls.js";
import { checkbox, field, sideBySide, toggle } from "../../forms/form.js";
import { ttl } from "../../forms/ttl.js";
import { button, toast } from "../../ui/buttons.js";
import { confirmDialog } from "../../ui/dialog.js";
import { badge } from "../../ui/layout.js";
import { DEFAULT_TTL, fillableCaches } from "./traits.js";

const SHARES = [
  ["person", "Only the same person"],
  ["account", "Everyone in the account"],
  ["environment", "Everyone in the environment"],
];
const SOURCES = [
  ["ttl", "For a duration"],
  ["cache", "In a named cache"],
];

export function behaviorSummary({ reuse, approval, internal }, { definition }) {
  const seconds = reuse?.cache ? definition.caches?.[reuse.cache]?.ttl : reuse?.ttl;
  const where = reuse?.cache ? ` in ${reuse.cache}` : "";
  return h(
    "span.inline",
    reuse && !approval
      ? badge(`Caches results for ${period(seconds ?? DEFAULT_TTL)}${where}`, "good")
      : "Runs on every call",
    approval && badge("Needs approval", "info"),
    internal && badge("Internal"),
  );
}

export function behavior(context) {
  const { draft } = context;
  let whileOff = {};
  const settings = live("div.stack.indented", () => draft.value.reuse && reuseSettings(context));
  const switchReuse = (isOn) => {
    if (!isOn) whileOff = draft.value.reuse;
    draft.set("reuse", isOn ? whileOff : undefined);
    settings.redraw();
  };
  return [
    checkbox("Reuse results", Boolean(draft.value.reuse), switchReuse, {
      role: "switch",
      path: "reuse",
      hint: "Only for tools that change nothing: a repeated call gets the stored result.",
    }),
    settings,
    toggle(draft, "approval", "Needs approval", {
      hint: "Each call waits until a person approves it, and is never answered with a stored result.",
    }),
    toggle(draft, "internal", "Internal", {
      hint: "Only other tools and admins can call it. Agents don't see it.",
    }),
  ];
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
    ),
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
