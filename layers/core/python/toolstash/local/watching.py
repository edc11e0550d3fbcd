from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from toolstash.definitions.files import AgentFileError, included_paths, read_source
from toolstash.stdio.config import FILE_NAME


class FileWatcher:
    """Calls `on_change` from `poll` once an agent file, one that it includes or its mcp.json has changed."""

    def __init__(self, path: Path, on_change: Callable[[], object]) -> None:
        self._path = path
        self._on_change = on_change
        self._own: bytes | None = None
        self._included: list[Path] = []
        self._reported = self._last_seen = self._look()

    def poll(self) -> None:
        previous, self._last_seen = self._last_seen, self._look()
        # Half of a file that is being saved can be a valid definition, so wait until two looks agree.
        if self._last_seen == previous and previous != self._reported:
            self._reported = previous
            self._on_change()

    def _look(self) -> list[bytes | None]:
        if (own := _read(self._path)) != self._own:
            self._own = own
            with suppress(AgentFileError):
                self._included = included_paths(read_source(self._path))
        return [own, _read(self._path.with_name(FILE_NAME)), *map(_read, self._included)]


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return None
