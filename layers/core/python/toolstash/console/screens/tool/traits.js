// What a tool's settings amount to once the gateway's defaults apply.

export const KINDS = { http: "HTTP", lambda: "Lambda", code: "Code", ai: "AI" };
export const DEFAULT_TTL = 60;

export const kindOf = (tool) => Object.keys(KINDS).find((kind) => tool[kind]);

export function isWrite(tool) {
  if (tool.writes) return true;
  if (tool.read_only != null) return !tool.read_only;
  if (tool.reuse || tool.code || tool.ai) return false;
  return !(tool.http && ["GET", "HEAD"].includes((tool.http.method ?? "GET").toUpperCase()));
}

/** A cache has one filler, so a tool or JWT may take its own cache or an unfilled one. */
export function fillableCaches(definition, ownCache) {
  const filled = [
    ...Object.values(definition.tools ?? {}).map((tool) => tool.reuse?.cache),
    ...Object.values(definition.jwts ?? {}).map((jwt) => jwt.cache),
  ];
  return Object.keys(definition.caches ?? {}).filter((name) => name === ownCache || !filled.includes(name));
}
