"""The JavaScript engine behind `code` tools."""
