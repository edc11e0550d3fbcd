"""Server-sent events, however the network cuts them up."""

import pytest

from toolstash.runners.mcp.events import EventReader

STREAM = (
    "\ufeffdata: one\n\n"
    ": a comment\nid: 1\nretry: 500\ndata:\n\n"
    "event: other\ndata: not a message\n\n"
    "event: message\nid: 2\ndata:two\u2028\ndata:  lines\n\n"
    "id: 3\ndata: unfinished\n"
)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_stream_reads_the_same_in_chunks_of_any_size(line_end):
    stream = STREAM.replace("\n", line_end).encode()

    for size in range(1, len(stream) + 1):
        reader = EventReader()
        messages = list(reader.messages(stream[at : at + size] for at in range(0, len(stream), size)))

        assert messages == [b"one", "two\u2028\n lines".encode()]
        assert (reader.last_event_id, reader.retry_seconds) == (b"2", 0.5)
