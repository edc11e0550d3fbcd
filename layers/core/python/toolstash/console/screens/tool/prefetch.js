// The calls that are made ahead after one of this tool.

import { withMember } from "../../core/json.js";
import { choice, code, number } from "../../forms/controls.js";
import { field, labelled, sideBySide } from "../../forms/form.js";
import { rows } from "../../forms/rows.js";

export const prefetchSummary = ({ prefetch = [] }) =>
  [...new Set(prefetch.map((rule) => rule.tool))].filter(Boolean).join(", ") || "Nothing";

export function prefetch(context) {
  const cells = (rule, update) => ruleFields(context, rule, update);
  const list = rows({ noun: "rule", look: "boxed", blank: () => ({}), cells });
  const hint = "After a call of this tool succeeds, these calls are made while the model thinks.";
  return field(context.draft, "prefetch", "Rules", list, { fallback: [], hint });
}

function ruleFields({ definition }, rule, update) {
  const part = (key, label, control, hint) =>
    labelled(
      label,
      control(rule[key], (value) => update((rule = withMember(rule, key, value)))),
      { step: key, hint },
    );
  const reused = Object.keys(definition.tools ?? {}).filter((name) => definition.tools[name].reuse);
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
  ];
}
