"""Reads a reply's body piece by piece, and notices when it stops short."""

import http.client
import zlib
from collections.abc import Iterable, Iterator

_PIECE_BYTES = 64 * 1024
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_GZIP_START = b"\x1f"


class Unfinished(Exception):
    """The body ended before its length or inside its compression, or can't be decompressed."""


def pieces(response: http.client.HTTPResponse) -> Iterator[bytes]:
    """Each is given as soon as it has come. Raises Unfinished, or TimeoutError."""
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    try:
        if encoding in ("gzip", "x-gzip", "deflate", "br", "zstd"):
            yield from _decompressed(_received(response), encoding)
        else:
            yield from _received(response)
    except TimeoutError:
        raise
    except (OSError, http.client.HTTPException, zlib.error):
        raise Unfinished from None


def _received(response: http.client.HTTPResponse) -> Iterator[bytes]:
    while piece := response.read1(_PIECE_BYTES):
        yield piece
    if response.length:
        raise Unfinished


def _decompressed(received: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """urllib3 and httpx both take half of a gzip stream for the whole."""
    member = None
    for rest in received:
        while rest:
            if member and member.eof and not rest.startswith(_GZIP_START):
                break  # Padding after the end, which gzip itself ignores.
            if not member or member.eof:
                # Some servers send `deflate` without the zlib header that it should have.
                is_bare = encoding == "deflate" and rest[0] & 0x0F != zlib.DEFLATED
                member = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else _GZIP_OR_ZLIB)
            while not member.eof and (piece := member.decompress(rest, _PIECE_BYTES)):
                yield piece
                rest = member.unconsumed_tail
            rest = member.unused_data
    if member and not member.eof:
        raise Unfinished
