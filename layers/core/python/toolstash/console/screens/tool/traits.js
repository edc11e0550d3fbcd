// What the tool form knows about tools, and about the agent around one.

import { get, list } from "../../core/api.js";

export const KINDS = { http: "HTTP", lambda: "Lambda", code: "Code", ai: "AI" };
export const DEFAULT_TTL = 60;

export const kindOf = (tool) => Object.keys(KINDS).find((kind) => tool[kind]);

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
