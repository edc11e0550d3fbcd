"""MCP servers that are programs: their commands, and their processes. The gateway imports none of this."""
