"""Any text as a header's value, in the form that MCP defines for `Mcp-Name`: `=?base64?Wm/Dqw==?=`."""

import base64

_OPENING, _CLOSING = "=?base64?", "?="


def to_header(text: str) -> str:
    """Text that HTTP would carry unchanged is left as it is."""
    if text.isascii() and text.isprintable() and text == text.strip() and not _is_encoded(text):
        return text
    return f"{_OPENING}{base64.b64encode(text.encode()).decode()}{_CLOSING}"


def from_header(value: str) -> str:
    """Raises ValueError, also for bytes beyond ASCII, which proxies decode in different ways."""
    if not value.isascii():
        raise ValueError("not ASCII")
    if not _is_encoded(value):
        return value
    return base64.b64decode(value[len(_OPENING) : -len(_CLOSING)], validate=True).decode()


def _is_encoded(value: str) -> bool:
    return value.startswith(_OPENING) and value.endswith(_CLOSING)
