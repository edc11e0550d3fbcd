from collections.abc import Callable
from pathlib import Path


class FileWatcher:
    """Calls `on_change` from `poll` once a file has new contents, or has gone."""

    def __init__(self, path: Path, on_change: Callable[[], object]) -> None:
        self._path = path
        self._on_change = on_change
        self._reported = self._last_seen = self._read()

    def poll(self) -> None:
        previous, self._last_seen = self._last_seen, self._read()
        # Half of a file that is being saved can be a valid definition, so wait until two looks agree.
        if self._last_seen == previous and previous != self._reported:
            self._reported = previous
            self._on_change()

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except OSError:
            return None
