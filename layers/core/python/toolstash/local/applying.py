"""Applies an agent file to a local server."""

from pathlib import Path
from typing import Any, cast

from toolstash.client import AdminClient, ToolstashError
from toolstash.definitions.files import Located, load_checked


def apply_file(admin: AdminClient, path: Path) -> tuple[dict[str, Any], list[Located]]:
    """The stored definition, and the warnings about it. Raises AgentFileError, with lines, for a bad file."""
    file, warnings = load_checked(path)
    try:
        return admin.apply(cast(dict[str, Any], file.document)), warnings
    except ToolstashError as error:
        if not error.errors:
            raise
        raise file.refusal(error.errors) from None
