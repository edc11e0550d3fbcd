import { h } from "../core/dom.js";
import { asText } from "../core/json.js";

/**
 * Places in a document, each with its value on two sides. A change is `{ place, mark, sides }`, and a side
 * `[label, value]`.
 */
export function changeList(changes, whenAbsent = "Not set") {
  const side = ([label, value]) =>
    h("p.side", h("span.muted", label), value === undefined ? whenAbsent : h("code", asText(value)));
  const item = ({ place, mark, sides }) =>
    h("li", h("div.inline", h("code.name", place), mark), sides.filter(Boolean).map(side));
  return h("ul.changes", changes.map(item));
}
