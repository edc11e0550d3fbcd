// What the tool form knows about tools, and about the agent around one.

import { get, list } from "../../core/api.js";

export const KINDS = { http: "HTTP", mcp: "MCP", lambda: "Lambda", code: "Code", ai: "AI", caller: "Caller" };
export const DEFAULT_TTL = 60;

export const HISTORIES = [
  ["full", "Arguments and results"],
  ["summary", "A summary, with no arguments or results"],
];

export const kindOf = (tool) => Object.keys(KINDS).find((kind) => tool[kind]);
export const upstreamOf = (tool) => tool[kindOf(tool)].upstream;

/** The gateway's tools, each with `calls_write`: whether a tool that it may call, at any depth, is a write. */
export async function listTools(agent) {
  const tools = await list(agent.url("tools"));
  const writing = new Set(tools.filter((tool) => tool.is_write).map(({ name }) => name));
  const nested = (tool) => (tool.code ?? tool.ai)?.tools ?? [];
  // A set's loop also visits what is added during it.
  for (const name of writing) {
    for (const tool of tools) if (nested(tool).includes(name)) writing.add(tool.name);
  }
  return tools.map((tool) => ({ ...tool, calls_write: nested(tool).some((name) => writing.has(name)) }));
}

/** The lists have what the gateway works out, such as whether a tool is a write and what fills a cache. */
export async function loadSurroundings(agent) {
  const [definition, tools, caches] = await Promise.all([
    get(agent.url()),
    listTools(agent),
    list(agent.url("caches")),
  ]);
  return { definition, tools, caches };
}

/** A cache has one filler, so a tool or JWT may take its own cache or an unfilled one. */
export const fillableCaches = (caches, ownCache) =>
  caches.filter(({ name, filler }) => name === ownCache || !filler).map(({ name }) => name);
