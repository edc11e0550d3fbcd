"""Reads server-sent events."""

import codecs
from collections.abc import Iterable, Iterator


class EventReader:
    """Reads one stream and its resumptions, and keeps what is needed to resume it."""

    def __init__(self) -> None:
        self.last_event_id = b""
        self.retry_seconds: float | None = None
        # The start of the line that is being read.
        self.line = bytearray()

    def messages(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The data of each `message` event that has any. An event that the stream ends in is dropped."""
        data: list[bytes] = []
        kind, event_id = b"", self.last_event_id
        for line in self._lines(chunks):
            field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                # Only now: a stream that breaks inside an event must be resumed from the one before.
                self.last_event_id = event_id
                if kind in (b"", b"message") and (whole := b"\n".join(data).strip()):
                    yield whole
                data, kind = [], b""
            elif field == b"data":
                data.append(value)
            elif field == b"event":
                kind = value
            elif field == b"id" and b"\0" not in value:
                event_id = value
            elif field == b"retry" and value.isdigit() and len(value) < 10:
                self.retry_seconds = int(value) / 1000

    def _lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """A line ends in LF, CR or CRLF, and a chunk may end anywhere."""
        self.line.clear()
        after_cr = False
        for chunk in filter(None, chunks):
            for piece in (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True):
                self.line += piece.rstrip(b"\r\n")
                if piece.endswith((b"\r", b"\n")):
                    yield bytes(self.line)
                    self.line.clear()
            after_cr = chunk.endswith(b"\r")
