"""Applies an agent file to a local server."""

from pathlib import Path
from typing import Any, cast

from toolstash.client import AdminClient, ToolstashError
from toolstash.definitions.files import AgentFileError, Located, load_checked
from toolstash.definitions.findings import Finding


def apply_file(admin: AdminClient, path: Path) -> tuple[dict[str, Any], list[Located]]:
    """The stored definition, and the warnings about it. Raises AgentFileError, with lines, for a bad file."""
    file, warnings = load_checked(path)
    try:
        return admin.apply(cast(dict[str, Any], file.document)), warnings
    except ToolstashError as refusal:
        if not refusal.errors:
            raise
        findings = [Finding(tuple(error["path"]), error["message"]) for error in refusal.errors]
        raise AgentFileError(file.locate(findings)) from None
