// The read-only viewer of a cache's current value in one scope.

import { get, post } from "../../core/api.js";
import { h, live } from "../../core/dom.js";
import { moment, period, secondsUntil } from "../../core/format.js";
import { same } from "../../core/json.js";
import { filtered } from "../../forms/filters.js";
import { scopePicker } from "../../forms/scope.js";
import { button } from "../../ui/buttons.js";
import { confirmDialog, openDialog } from "../../ui/dialog.js";
import { jsonView, textView } from "../../ui/json-view.js";
import { emptyState, facts } from "../../ui/layout.js";
import { toast } from "../../ui/toast.js";

export function showValue(agent, cache) {
  const scope = scopePicker(agent);
  const viewer = filtered(scope.element, async () => {
    const asked = scope.value();
    const current = await get(agent.url("caches", cache.name, "value"), asked);
    // A value is shown only under the names that it was fetched for.
    return live("div.stack", () => {
      if (!same(asked, scope.value()))
        return emptyState("caches", "Another scope", "Press Enter to see its value.");
      return current.empty
        ? emptyState("caches", "No value in this scope", whyEmpty(cache))
        : valueView(current);
    });
  });
  for (const event of ["input", "change"])
    scope.element.addEventListener(event, () => viewer.firstChild.redraw?.());
  const clear = async () => (await clearCache(agent, cache.name)) && viewer.reload();
  return openDialog({ title: `Value of ${cache.name}`, about: cache.description, wide: true }, (close) => [
    h("div.dialog-body.stack", scope.element, viewer),
    h(
      "footer",
      button("Clear cache", clear, { look: "danger.aside" }),
      button("Reload", viewer.reload),
      button("Close", () => close()),
    ),
  ]);
}

function whyEmpty({ filler }) {
  if (!filler) return "Nothing fills this cache yet. Choose it in a tool's Behavior section, or in a JWT.";
  if (filler.kind === "jwt") return `It fills when the JWT ${filler.name} is next renewed or used.`;
  return `It fills when ${filler.name} is called in this scope, and empties when that value expires or is cleared.`;
}

function valueView({ value, credential, stored_at: storedAt, expires_at: expiresAt }) {
  const shown = () => (typeof value === "string" ? textView(value, "value") : jsonView(value, "value"));
  const times = facts([
    ["Time left", countdown(expiresAt)],
    ["Stored", moment(storedAt)],
    ["Expires", moment(expiresAt)],
  ]);
  return [times, credential ? masked(shown) : shown()];
}

/** The credential isn't in the page at all until it is asked for. */
function masked(shown) {
  let isRevealed = false;
  const content = live("div", () => (isRevealed ? shown() : h("div.code", h("pre", "•".repeat(32)))));
  const flip = button("Reveal", () => {
    isRevealed = !isRevealed;
    flip.textContent = isRevealed ? "Hide" : "Reveal";
    content.redraw();
  });
  return [content, h("div.inline", flip, h("span.hint", "This is a credential."))];
}

function countdown(time) {
  const element = live("span", () => (secondsUntil(time) > 0 ? period(secondsUntil(time)) : "Expired"));
  const timer = setInterval(() => (element.isConnected ? element.redraw() : clearInterval(timer)), 1000);
  return element;
}

async function clearCache(agent, name) {
  const cleared = await confirmDialog(
    { title: `Clear ${name}?`, verb: "Clear cache", submit: () => post(agent.url("caches", name, "clear")) },
    h("p", "This drops its values in every scope, not just the one shown. The settings stay as they are."),
  );
  if (cleared) toast("Cleared.");
  return cleared;
}
