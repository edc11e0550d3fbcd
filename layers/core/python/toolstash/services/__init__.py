"""The call pipeline, and what operators do around it."""
