"""The call history and its statistics."""
