"""What the CLI remembers between runs, in files that only their owner can read."""

import json
import tempfile
from pathlib import Path
from typing import Any

import typer

from toolstash.cli.output import CliError


def path_of(name: str) -> Path:
    return Path(typer.get_app_dir("toolstash")) / f"{name}.json"


def recall(name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path_of(name).read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise CliError(f"{path_of(name)} is damaged. Delete it, and try again.") from None


def remember(name: str, value: dict[str, Any]) -> None:
    path = path_of(name)
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # A temporary file is private from the start, and the rename leaves no half-written file.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(value, draft)
    Path(draft.name).replace(path)
