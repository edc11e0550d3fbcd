"""The stack's Lambda functions, and where their files are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
TIMEOUTS = {"gateway": 30, "admin": 30, "worker": 900, "rotator": 55, "rollup": 55}
PAYLOAD_BYTES = 6 * 1024 * 1024
# How the names of the stdio servers' functions begin.
MCP_FUNCTIONS = "toolstash-local-mcp-"


def handler_path(function: str) -> Path:
    """A wheel holds the handlers inside the package, and a checkout at its root."""
    packaged = PACKAGE / "functions"
    return (packaged if packaged.is_dir() else PACKAGE.parents[3] / "functions") / function / "handler.py"


def deployed_name(function: str) -> str:
    return f"toolstash-local-{function}"
