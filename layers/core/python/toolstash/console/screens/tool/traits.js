// What screens know about tools, and about the agent around one.

import { get, list } from "../../core/api.js";
import { kindOf } from "../../core/kinds.js";

export const DEFAULT_TTL = 60;

export const HISTORIES = [
  ["full", "Arguments and results"],
  ["summary", "A summary, with no arguments or results"],
];

export const upstreamOf = (tool) => tool[kindOf(tool)].upstream;

/** A filter for the tools whose name or description has the text. */
export const foundBy =
  (search = "") =>
  ({ name, description }) =>
    `${name} ${description ?? ""}`.toLowerCase().includes(search.toLowerCase());

/** The lists have what the gateway works out, such as whether a tool is a write and what fills a cache. */
export async function loadSurroundings(agent) {
  const [definition, tools, caches] = await Promise.all([
    get(agent.url()),
    list(agent.url("tools")),
    list(agent.url("caches")),
  ]);
  return { definition, tools, caches };
}

/** A cache has one filler, so a tool or JWT may take its own cache or an unfilled one. */
export const fillableCaches = (caches, ownCache) =>
  caches.filter(({ name, filler }) => name === ownCache || !filler).map(({ name }) => name);
