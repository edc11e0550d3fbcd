"""MCP over streamable HTTP, without sessions: one endpoint for agents and one for their builders."""
