import { h } from "../core/dom.js";

/** Columns are `[heading, cellOf(item), look?]`. On a narrow window each row becomes a small card. */
export function table(columns, items) {
  const headings = columns.map(([heading, , look]) =>
    h("th", { scope: "col", class: look }, look === "actions" ? h("span.unseen", heading) : heading),
  );
  const row = (item) =>
    h(
      "tr",
      columns.map(([heading, cellOf, look]) =>
        h("td", { class: look, "data-label": heading }, h("div", cellOf(item))),
      ),
    );
  return h("div.table", h("table", h("thead", h("tr", headings)), h("tbody", items.map(row))));
}

export const toolLink = (agent, name) => h("a.mono.name", { href: agent.link("tools", name) }, name);

export const named = (name, description) => [h("div.name", name), description && h("p.muted", description)];
