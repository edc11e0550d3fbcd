"""A small client for MCP servers, over Streamable HTTP. The official one takes a second to import."""
