"""Saving calls to their conversation, and reading it back."""
