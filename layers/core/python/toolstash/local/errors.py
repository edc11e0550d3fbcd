class LocalError(Exception):
    """The local server can't do what was asked. The message is for the user."""
