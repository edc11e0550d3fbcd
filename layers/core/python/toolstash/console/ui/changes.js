import { h } from "../core/dom.js";
import { asText } from "../core/json.js";
import { longText } from "./long-text.js";

/**
 * Places in a document, each with its value on two sides. A change is `{ place, mark, sides }`, and a side
 * `[label, value]`, whose value may be an element.
 */
export function changeList(changes, whenAbsent = "Not set") {
  const drawn = (value) => (value instanceof Node ? value : longText(asText(value)));
  const shown = (value) => (value === undefined ? whenAbsent : h("code", drawn(value)));
  const side = ([label, value]) => h("p.side", h("span.muted", label), shown(value));
  const item = ({ place, mark, sides }) =>
    h("li", h("div.inline", h("code.name", place), mark), sides.filter(Boolean).map(side));
  return h("ul.changes", changes.map(item));
}
