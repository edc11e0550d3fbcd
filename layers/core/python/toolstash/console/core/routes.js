// Addresses look like `#/AGENT/SCREEN/ID?QUERY`, so that every view can be linked to and reloaded.

import { queryString } from "./api.js";

export function link(agent, screen = "overview", id, query) {
  return `#/${[agent, screen, id].filter(Boolean).map(encodeURIComponent).join("/")}${queryString(query)}`;
}

export function currentRoute() {
  const [path, ...query] = location.hash.slice(2).split("?");
  const [agent, screen, id] = path.split("/").map(decodeStep);
  const parameters = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { agent, screen: screen || "overview", id, query: parameters };
}

/** Records a screen's filters in the address, without drawing the screen again. */
export function replaceQuery(query) {
  history.replaceState(null, "", location.hash.split("?")[0] + queryString(query));
}

/** Goes somewhere on purpose, after a save or a delete, so without asking about unsaved edits. */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new Event("go"));
}

// Unlike decodeURIComponent, this doesn't throw on a link that was cut in the middle of an escape.
const decodeStep = (step) => new URLSearchParams(`step=${step}`).get("step");
