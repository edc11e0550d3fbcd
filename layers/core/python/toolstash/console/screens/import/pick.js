// The list of the tools that a source offers, to pick from.

import { Problem } from "../../core/api.js";
import { h, live, withCode } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { choice, code, text } from "../../forms/controls.js";
import { checkbox, field, form, sideBySide, submitButton, toggle } from "../../forms/form.js";
import { ttl } from "../../forms/ttl.js";
import { button } from "../../ui/buttons.js";
import { badge, card, notice, padded } from "../../ui/layout.js";
import { foundBy } from "../tool/traits.js";

/** `choices` is the draft of what `send()` adds to the request. */
export function pickForm(offer, choices, send) {
  const { tools, skipped, notes, upstreams } = offer;
  const offered = new Set(tools.map(({ name }) => name));
  const stillOffered = choices.value.only.filter((name) => offered.has(name));
  choices.set("only", stillOffered);
  const unusable = skipped.filter(({ name }) => !offered.has(name));
  const [address] = Object.values(upstreams);
  const submit = () => {
    if (!choices.value.only.length)
      throw new Problem({ errors: [{ path: ["only"], message: "Pick a tool." }] });
    return send();
  };
  const fields = [
    field(choices, "only", "Tools", pickList(tools)),
    skippedList(unusable, notes),
    sideBySide(
      field(choices, "url", "Base URL", code({ required: address === null, placeholder: address }), {
        hint: address
          ? ["If left empty, calls go to ", h("code", address), "."]
          : "Where the tools' calls go.",
      }),
      field(choices, "reuse", "Reuse reads for (seconds)", ttl({ placeholder: "Off" }), {
        hint: "For the tools marked Read. Check that they change nothing.",
      }),
    ),
    toggle(choices, "shadow", "Start in shadow", {
      hint: "The reads always run, and are checked against what reuse would have given.",
    }),
    tools.some(({ exists }) => exists) &&
      toggle(choices, "replace", "Renew the tools that the agent has already", {
        hint: "Their description, parameters and request are replaced. Their other settings stay.",
      }),
    h("div", submitButton("Import")),
  ];
  const about = "Pick only what your agent needs: each tool takes room in the model's context.";
  return form(
    { submit },
    card({ title: `It offers ${plural(tools.length, "tool")}`, about }, padded(fields)),
  );
}

function pickList(tools) {
  return (value, change) => {
    const picked = new Set(value);
    const filters = {};
    const isShown = (tool) =>
      foundBy(filters.search)(tool) && (!filters.tag || tool.tags.includes(filters.tag));
    const tally = live("span.muted", () => `${count(picked.size)} picked`);
    const pick = (some, isPicked) => {
      for (const { name } of some) picked[isPicked ? "add" : "delete"](name);
      change([...picked]);
      tally.redraw();
    };
    const row = (tool) =>
      h(
        "li",
        checkbox(h("code", tool.name), picked.has(tool.name), (isPicked) => pick([tool], isPicked), {
          hint: tool.description || undefined,
        }),
        tool.exists && badge("Has it already", "info"),
        tool.read_only ? badge("Read") : badge("Write", "warn"),
      );
    const list = live("ul.pick-list", () => tools.filter(isShown).map(row));
    const filterBy = (name) => (wanted) => {
      filters[name] = wanted;
      list.redraw();
    };
    const pickShown = (label, isPicked) => {
      const action = () => {
        pick(tools.filter(isShown), isPicked);
        list.redraw();
      };
      return button(label, action, { look: "link" });
    };
    const tags = [...new Set(tools.flatMap((tool) => tool.tags))];
    // Enter in the search box must not import.
    const onkeydown = (event) => event.key === "Enter" && event.preventDefault();
    const searchBox = text({ type: "search", label: "Search", placeholder: "Search", onkeydown });
    const tagBox = choice([[undefined, "Any tag"], ...tags], { label: "Tag" });
    return h(
      "div.stack.tight",
      sideBySide(
        searchBox(undefined, filterBy("search")),
        tags.length > 0 && tagBox(undefined, filterBy("tag")),
      ),
      list,
      h(
        "div.inline.spread",
        tally,
        h("div.inline", pickShown("Pick all shown", true), pickShown("Unpick them", false)),
      ),
    );
  };
}

export function skippedList(skipped, notes) {
  const listed = (tone, summary, items) => {
    const lines = items.map((item) => h("li", item));
    return items.length > 0 && notice(tone, h("details", h("summary", summary), h("ul", lines)));
  };
  const reasons = skipped.map(({ name, reason }) => [h("code", name), ": ", withCode(reason)]);
  return [
    listed("warn", `${plural(skipped.length, "tool")} left out`, reasons),
    listed("info", plural(notes.length, "note"), notes.map(withCode)),
  ];
}
