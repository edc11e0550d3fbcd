"""One class for each kind of tool. docs/architecture.md says how to add one."""
