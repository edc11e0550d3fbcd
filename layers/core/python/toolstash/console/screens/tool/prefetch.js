// The calls that are made ahead after one of this tool: their rules, a preview of each, and their use.

import { get, post } from "../../core/api.js";
import { fill, h, withCode } from "../../core/dom.js";
import { count, percent, plural } from "../../core/format.js";
import { asText, withMember } from "../../core/json.js";
import { choice, code, number } from "../../forms/controls.js";
import { field, labelled, sideBySide } from "../../forms/form.js";
import { rows } from "../../forms/rows.js";
import { button } from "../../ui/buttons.js";
import { jsonView } from "../../ui/json-view.js";
import { notice } from "../../ui/layout.js";

export const prefetchSummary = ({ prefetch: rules = [] }) =>
  [...new Set(rules.map((rule) => rule.tool))].filter(Boolean).join(", ") || "Nothing";

export function prefetch(context) {
  const { agent, draft, name } = context;
  // The form is of use without the figures.
  const statistics = name && draft.original.prefetch ? get(agent.url("stats")).catch(() => null) : null;
  const cells = (rule, update) => [ruleFields(context, rule, update), use(name, rule, statistics)];
  const list = rows({ noun: "rule", look: "boxed", blank: () => ({}), cells });
  const hint = "After a call of this tool succeeds, these calls are made while the model thinks.";
  return field(draft, "prefetch", "Rules", list, { fallback: [], hint });
}

function ruleFields({ agent, definition, name }, rule, update) {
  const shown = h("div.stack.tight", { role: "status" });
  const change = (key, value) => {
    fill(shown);
    update((rule = withMember(rule, key, value)));
  };
  const part = (key, label, control, hint) =>
    labelled(
      label,
      control(rule[key], (value) => change(key, value)),
      { step: key, hint },
    );
  const tryRule = async () => {
    const asked = post(agent.url("tools", name, "prefetch", "preview"), { rule });
    fill(shown, await asked.then((found) => preview(agent, rule, found), refusal));
  };
  const reused = Object.keys(definition.tools ?? {}).filter((each) => definition.tools[each].reuse);
  return [
    sideBySide(
      part("tool", "Tool to fetch", choice(reused, { required: true })),
      part("max", "Most calls", number({ placeholder: "10" })),
    ),
    part(
      "arguments",
      "Its arguments",
      code({ required: true, placeholder: "result.orders[].{order_id: id}" }),
      "JMESPath on this call's arguments and result. It gives an object, or a list of them.",
    ),
    part("with", "Arguments that all get", code({ placeholder: "{shop: arguments.shop}" })),
    name && h("div", button("Preview", tryRule, { look: "small" })),
    shown,
  ];
}

function preview(agent, rule, { call, items, truncated, arguments: given, result }) {
  const line = ({ arguments: wanted, problem }) =>
    h("li", h("code", `${rule.tool} ${asText(wanted)}`), problem && [" is left out: ", withCode(problem)]);
  const made = items.filter(({ problem }) => !problem).length;
  const latest = h("a", { href: agent.link("history", call) }, "the latest call");
  return [
    h("p", "After ", latest, `, it would make ${plural(made, "call")}.`),
    items.length > 0 && h("ul.plain-list", items.map(line)),
    truncated && h("p.hint", "Of a result as long as this one, the history has only the short values."),
    h("details", h("summary", "What the rule was given"), jsonView({ arguments: given, result }, "call")),
  ];
}

const refusal = ({ message, errors }) =>
  notice("bad", withCode(errors.map((each) => `${each.place}: ${each.message}`).join(" ") || message));

function use(after, rule, statistics) {
  const line = h("p.hint");
  statistics?.then((counted) => {
    const figures = counted?.tools[rule.tool];
    const [fetched, used] = [figures?.prefetched_after[after], figures?.used_after[after] ?? 0];
    if (!fetched) return;
    const share = percent(Math.min(used / fetched, 1));
    fill(line, `In the last 24 hours: ${count(fetched)} fetched, ${count(used)} used (${share}).`);
  });
  return line;
}
