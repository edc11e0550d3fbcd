"""Pure: the agent file's models, templates and checks."""
