"""The `code` kind of tool, and its JavaScript engine."""
