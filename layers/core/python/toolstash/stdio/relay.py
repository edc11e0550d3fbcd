"""Keeps one MCP server's process warm, and passes it one request at a time.

This file is the whole handler of a `uvx` server's Lambda function, so it imports only the standard library.
`relay.mjs` does the same for an `npx` server, as Lambda's Node.js has no Python. `runners/mcp/stdio.py`
describes the events and the replies.
"""

import base64
import json
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

# All that a server gets of this process's environment: what it takes to start a program.
INHERITED = ("HOME", "LANG", "LD_LIBRARY_PATH", "PATH", "TMPDIR", "USER")
_LONGEST_LINE = 12 * 1024 * 1024
# As base64, this fits in a Lambda function's reply.
_LARGEST_PACKED = 4 * 1024 * 1024
_START_BYTES = 1024 * 1024
_OUTPUT_BYTES = 64 * 1024
_TICK_SECONDS, _GRACE_SECONDS = 0.1, 2
# A first run of `uvx` or `npx` downloads the server.
STARTING_SECONDS = 180


class Launch(NamedTuple):
    """How to start one server. No event can change it."""

    command: list[str]
    # None gives each process an empty folder, as its home too, which goes when the process does.
    cwd: str | None
    env: dict[str, str]
    # The variables that an event may set, and those that it must.
    settable: list[str]
    required: list[str]


class _Failed(Exception):
    """Its arguments are the reply's `failure` and `detail`."""


class Relay:
    """Takes one event at a time."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._process: _Process | None = None

    def answer(self, event: dict[str, Any]) -> dict[str, Any]:
        env, deadline = event["env"], event["deadline"]
        if unlisted := [name for name in env if name not in self._launch.settable]:
            return {"failure": "unlisted", "detail": ", ".join(unlisted)}
        if unset := [name for name in self._launch.required if name not in env]:
            return {"failure": "unset", "detail": ", ".join(unset)}
        if time.time() >= deadline:
            return {"failure": "timeout"}
        try:
            process = self._process_for(env)
        except (OSError, ValueError) as error:
            return {"failure": "unstarted", "detail": str(error)}
        was_sent = False
        try:
            if event["handshake"] and not process.has_shaken_hands:
                initialize, initialized = event["handshake"]
                line = process.greet(initialize, deadline)
                if "result" not in _message(line):
                    return {"refusal": _packed(line), "output": process.output}
                process.tell(initialized)
                process.has_shaken_hands = True
            was_sent = True
            return _answered(process.ask(event["request"], deadline))
        except _Failed as failed:
            failure, detail = failed.args
            if failure == "timeout" and process.is_starting:
                return {"failure": "starting", "output": process.output}
            self.stop()
            return {"failure": failure, "detail": detail, "sent": was_sent, "output": process.output}

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop()

    def interrupt(self) -> None:
        """Tells the process to end. Another thread may do so, and a call that is under way then fails."""
        if process := self._process:
            process.signal_group(signal.SIGTERM)

    def _process_for(self, env: dict[str, str]) -> "_Process":
        # One that exited while it was starting has yet to tell a caller why.
        if (warm := self._process) and not (warm.env == env and (warm.is_starting or warm.wake())):
            self.stop()
        self._process = self._process or _Process(self._launch, env)
        return self._process


class _Process:
    def __init__(self, launch: Launch, env: dict[str, str]) -> None:
        self.env, self.has_shaken_hands = env, False
        # The ID of the handshake that it has yet to answer.
        self._greeting: str | None = None
        # Only the time that calls wait for it counts, since Lambda freezes it between them.
        self._patience: float = STARTING_SECONDS
        self._unsent, self._unread, self._output = bytearray(), bytearray(), bytearray()
        self._scratch = None if launch.cwd else tempfile.mkdtemp()
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        if self._scratch:
            inherited |= {"HOME": self._scratch, "TMPDIR": self._scratch}
        self._child = subprocess.Popen(
            launch.command,
            cwd=launch.cwd or self._scratch,
            env=inherited | launch.env | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout and self._child.stderr  # noqa: PT018
        self._stdin, self._stdout, self._stderr = self._child.stdin, self._child.stdout, self._child.stderr
        for pipe in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(pipe.fileno(), False)

    @property
    def output(self) -> str:
        """The start of what it has written in this call, to stderr or in place of a message."""
        return self._output.decode(errors="replace")

    @property
    def is_starting(self) -> bool:
        return self._greeting is not None and self._patience > 0

    def wake(self) -> bool:
        """Whether it still runs. What it logged before is dropped, as that may be about another's call."""
        _read(self._stderr)
        self._output.clear()
        return self._child.poll() is None

    def tell(self, message: str) -> None:
        self._unsent += message.encode() + b"\n"

    def greet(self, initialize: str, deadline: float) -> bytes:
        """The line that answers the handshake, which an earlier call may have sent."""
        self._greeting = self._greeting or self._send(initialize)
        began = time.time()
        try:
            line = self._answer_to(self._greeting, deadline)
        finally:
            self._patience -= time.time() - began
        self._greeting = None
        return line

    def ask(self, request: str, deadline: float) -> bytes:
        """The line that answers the request."""
        self._greeting = None
        return self._answer_to(self._send(request), deadline)

    def _send(self, request: str) -> str:
        """Returns its ID."""
        self.tell(request)
        return str(_message(request.encode()).get("id"))

    def _answer_to(self, request_id: str, deadline: float) -> bytes:
        for line in self._lines(deadline):
            message = _message(line)
            if "method" in message:
                self._answer_request(line)
            elif message.get("id") == request_id and message.keys() & {"result", "error"}:
                return line
            elif message.get("id") is None:
                self._note(line + b"\n")
        self._note(self._unread)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_TICK_SECONDS)
        raise _Failed("exited", self._child.returncode)

    def stop(self) -> None:
        self._stdin.close()
        self.signal_group(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_GRACE_SECONDS)
        self.signal_group(signal.SIGKILL)
        self._child.wait()
        self._stdout.close()
        self._stderr.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    def _lines(self, deadline: float) -> Iterator[bytes]:
        """Those of stdout, until the process ends."""
        searched = 0
        while True:
            while (end := self._unread.find(b"\n", searched)) >= 0:
                line, searched = bytes(self._unread[:end]), 0
                del self._unread[: end + 1]
                yield line
            searched = len(self._unread)
            if searched > _LONGEST_LINE:
                raise _Failed("oversized", _packed(self._unread[:_START_BYTES]))
            if time.time() >= deadline:
                self._note(self._unread)
                raise _Failed("timeout", None)
            # A child of its own may hold the pipes open, so their end can't be waited for.
            has_ended = self._child.poll() is not None
            if not self._pump() and has_ended:
                return

    def _pump(self) -> bool:
        """Moves what can be moved through all three pipes, so that none blocks. True if stdout had more."""
        with selectors.PollSelector() as pipes:
            for pipe in (self._stdout, self._stderr):
                if not pipe.closed:
                    pipes.register(pipe, selectors.EVENT_READ)
            if self._unsent:
                pipes.register(self._stdin, selectors.EVENT_WRITE)
            pipes.select(_TICK_SECONDS)
        try:
            del self._unsent[: self._stdin.write(self._unsent) or 0]
        except BrokenPipeError:
            self._unsent.clear()
        self._note(_read(self._stderr))
        chunk = _read(self._stdout)
        self._unread += chunk
        return bool(chunk)

    def _note(self, output: bytes | bytearray) -> None:
        self._output += output[: _OUTPUT_BYTES - len(self._output)]

    def _answer_request(self, line: bytes) -> None:
        """A server may ask for what we never offered, and then waits for the refusal."""
        request = _message(line, int)
        if "id" in request and len(self._unsent) < _LONGEST_LINE:
            refusal = {"code": -32601, "message": "toolstash offers no such capability."}
            answer = {"result": {}} if request["method"] == "ping" else {"error": refusal}
            self.tell(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}))


def _read(pipe: IO[bytes]) -> bytes:
    """What is there now. A pipe is closed at its end, where it would be ready for ever."""
    chunk = None if pipe.closed else pipe.read(_START_BYTES)
    if chunk == b"":
        pipe.close()
    return chunk or b""


def _message(line: bytes, integer: type = str) -> dict[str, Any]:
    """Empty for a line that is no message. Integers are text, since an ID may come back as either."""
    try:
        value = json.loads(line.decode("utf-8-sig", "replace"), parse_int=integer)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _answered(line: bytes) -> dict[str, Any]:
    packed = zlib.compress(line, 1)
    if len(packed) > _LARGEST_PACKED:
        return {"failure": "oversized", "detail": _packed(line[:_START_BYTES]), "sent": True}
    return {"answer": base64.b64encode(packed).decode()}


def _packed(line: bytes | bytearray) -> str:
    return base64.b64encode(zlib.compress(line, 1)).decode()


@cache
def _of_this_function() -> Relay:
    here = Path(__file__).resolve().parent
    settings = json.loads((here / "launch.json").read_text())
    script, *arguments = settings.pop("command")
    return Relay(Launch([sys.executable, str(here / script), *arguments], None, **settings))


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    return _of_this_function().answer(event)
