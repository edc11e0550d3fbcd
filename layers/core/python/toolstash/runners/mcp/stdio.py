"""JSON-RPC over stdio. The gateway starts no process: it hands each request to the server's *relay*.

A relay is a Lambda function for each server, or the local server. Only it knows the server's command. An
event has the `env`, a `deadline`, the `request` as a line of text, and the `handshake` that a new process
needs first, if any. The reply has one of these, where a line is compressed and in base64:

- `answer`, the line that answers the request;
- `refusal`, the line with which the server refused the handshake;
- `failure`, with a `detail`, the server's `output`, and whether the request was `sent`.
"""

import base64
import hashlib
import re
import time
import zlib
from collections.abc import Callable

from toolstash import memory
from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.protocol import mcp
from toolstash.protocol.replies import CallError
from toolstash.runners.mcp.channel import LARGEST_REPLY, messages_in, new_request_id, result_of, too_large
from toolstash.runners.mcp.client import HANDSHAKE, Client
from toolstash.runners.mcp.failures import RequestFailed, bad_reply

# What is left of a function's 64 characters after the longest name of a stack, and `-mcp-`.
_FITS_A_FUNCTION = re.compile(r"[A-Za-z0-9_-]{1,11}")
# The relay gives up that much sooner, so that its account of the failure arrives in time.
_REPORTING_SECONDS = 1.5
_FAILURES = {
    "unlisted": (
        "mcp_error",
        "can't be given {detail}, which its entry in mcp.json doesn't list under `env`.",
    ),
    "unset": ("mcp_error", "needs {detail}. Set it under the upstream's `env`, from a secret if it is one."),
    "unstarted": ("mcp_error", "couldn't be started. {detail}"),
    "starting": ("timeout", "is still starting, so the call wasn't sent. Try again."),
    "timeout": ("timeout", "gave no answer within the tool's timeout."),
    "exited": ("connection_failed", "exited with the status {detail} before it answered."),
}


def function_suffix(server: str) -> str:
    """How the name of that server's function ends."""
    if _FITS_A_FUNCTION.fullmatch(server):
        return server
    letters = re.sub(r"[^A-Za-z0-9]", "", server)[:4]
    return f"{letters}-{hashlib.sha256(server.encode()).hexdigest()[:6]}"


class _HandshakeRefused(RequestFailed):
    pass


class StdioChannel:
    def __init__(
        self, server: str, env: dict[str, str], deadline: float, relay: Callable[[JsonObject], JsonObject]
    ) -> None:
        self.version: str | None = None
        self._server, self._env, self._relay = server, env, relay
        self._deadline = deadline - min(_REPORTING_SECONDS, (deadline - time.time()) / 4)

    def request(
        self, method: str, params: JsonObject, headers: dict[str, str], repeatable: bool
    ) -> JsonObject:
        request_id, handshake_id = new_request_id(), new_request_id()
        handshake = [
            _line(id=handshake_id, method="initialize", params=HANDSHAKE),
            _line(method="notifications/initialized"),
        ]
        event = {
            "env": self._env,
            "deadline": self._deadline,
            "handshake": None if self.version == mcp.MODERN else handshake,
            "request": _line(id=request_id, method=method, params=params),
        }
        reply = self._relay(event)
        if "answer" in reply:
            return _result(reply["answer"], request_id)
        if "refusal" in reply:
            said = _unpacked(reply["refusal"]).decode(errors="replace")
            message = f"The server `{self._server}` refused to begin."
            raise _HandshakeRefused(
                CallError("mcp_error", message, body=f"{said}\n{reply['output']}".strip())
            )
        raise self._failure(reply)

    def _failure(self, reply: JsonObject) -> RequestFailed:
        was_sent = bool(reply.get("sent"))
        if reply["failure"] == "oversized":
            failed = too_large(_unpacked(reply["detail"]))
            return failed if was_sent else RequestFailed(failed.error)
        code, what = _FAILURES[reply["failure"]]
        message = f"The server `{self._server}` {what.format(detail=reply.get('detail'))}"
        return RequestFailed(CallError(code, message, body=reply.get("output") or None), unsettled=was_sent)


class StdioClient(Client):
    def _open_and(self, send: Callable[[], JsonObject]) -> JsonObject:
        """The handshake comes first, since many a legacy program hangs or exits on anything else."""
        try:
            return send()
        except _HandshakeRefused as refused:
            self.has_asked = False
            try:
                is_modern = self._discovers_modern()
            except RequestFailed as probe:
                if not probe.may_mean_legacy:
                    raise
                is_modern = False
            if not is_modern:
                raise refused from None
        return send()


def _line(**members: object) -> str:
    return encode({"jsonrpc": "2.0", **members})


def _unpacked(packed: str) -> bytes:
    return zlib.decompressobj().decompress(base64.b64decode(packed), 2 * LARGEST_REPLY)


def _result(packed: str, request_id: int) -> JsonObject:
    line = _unpacked(packed)
    memory.make_room(line)
    if messages := messages_in(line, request_id):
        return result_of(messages[0])
    raise bad_reply("The server's answer is no JSON-RPC message.")
