"""HTTP and MCP on top of the services."""
