"""Top-level calls: submitting, approving, running in the background and collecting."""
