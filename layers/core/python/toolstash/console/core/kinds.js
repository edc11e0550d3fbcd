// The kinds of tool, by the member of a definition that makes a tool one.

export const KINDS = { http: "HTTP", mcp: "MCP", lambda: "Lambda", code: "Code", ai: "AI", caller: "Caller" };

export const kindOf = (tool) => Object.keys(KINDS).find((kind) => tool[kind]);
