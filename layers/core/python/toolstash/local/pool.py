"""Worker processes that stand in for Lambda's instances: each runs one function, one event at a time."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import IO, Any, Self

from toolstash.local.child import Child
from toolstash.local.errors import LocalError
from toolstash.local.functions import PAYLOAD_BYTES, TIMEOUTS
from toolstash.local.runtime import RETURNED

MAX_BUSY = 128  # per function


class InvocationFailed(LocalError):
    """`status` is what an HTTP caller gets."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


@dataclass(eq=False)
class _Worker:
    function: str
    pid: int
    events: Connection
    idle_since: float = 0


class Pool:
    """Grows on demand. `variables` are added to the environment of each new worker."""

    def __init__(self, environment: Mapping[str, str], on_log: Callable[[str], None]) -> None:
        self.variables: dict[str, str] = {}
        self._environment = environment
        self._on_log = on_log
        self._slots = {function: threading.Semaphore(MAX_BUSY) for function in TIMEOUTS}
        self._workers: set[_Worker] = set()
        self._idle: dict[str, list[_Worker]] = {function: [] for function in TIMEOUTS}
        self._lock = threading.Lock()
        self._template_lock = threading.Lock()
        self._stopped = False

    def __enter__(self) -> Self:
        self._start_template()
        return self

    def __exit__(self, *_: object) -> None:
        with self._template_lock:
            self._stopped = True
            self._template.stop()
        self._log_reader.join(1)
        self.retire_idle(0, keep=0)

    def pids(self, function: str | None = None, *, busy: bool = False) -> list[int]:
        with self._lock:
            workers = [worker for worker in self._workers if function in (None, worker.function)]
            return [worker.pid for worker in workers if not (busy and worker in self._idle[worker.function])]

    def invoke(self, function: str, event: Any) -> Any:
        payload = json.dumps(event, ensure_ascii=False).encode()
        if len(payload) > PAYLOAD_BYTES:
            raise InvocationFailed(413, "The request is over Lambda's limit of 6 MB.")
        if not self._slots[function].acquire(timeout=TIMEOUTS[function]):
            raise InvocationFailed(429, f"All {MAX_BUSY} {function} processes are busy.")
        try:
            answer = self._run(self._take_idle(function) or self._fork(function), payload)
        finally:
            self._slots[function].release()
        if not answer.startswith(RETURNED):
            raise InvocationFailed(502, f"The {function} function raised {answer[1:].decode()}.")
        if len(answer) - 1 > PAYLOAD_BYTES:
            raise InvocationFailed(502, f"The {function} function's reply is over Lambda's limit of 6 MB.")
        return json.loads(answer[1:])

    def retire_idle(self, seconds: float, keep: int = 1) -> None:
        """Ends workers that have been idle that long, but for the `keep` last used of each function."""
        with self._lock:
            for idle in self._idle.values():
                while len(idle) > keep and time.monotonic() - idle[0].idle_since >= seconds:
                    self._discard(idle.pop(0))

    def _run(self, worker: _Worker, payload: bytes) -> bytes:
        seconds = TIMEOUTS[worker.function]
        try:
            worker.events.send_bytes(payload)
            if worker.events.poll(seconds):
                answer = worker.events.recv_bytes()
                with self._lock:
                    worker.idle_since = time.monotonic()
                    self._idle[worker.function].append(worker)
                return answer
            os.kill(worker.pid, signal.SIGKILL)
            failure = InvocationFailed(504, f"The {worker.function} function timed out after {seconds} s.")
        except (EOFError, OSError):
            failure = InvocationFailed(
                502, f"The {worker.function} function's process ended before it replied."
            )
        with self._lock:
            self._discard(worker)
        raise failure

    def _take_idle(self, function: str) -> _Worker | None:
        """The last one used, so that light traffic keeps one warm and lets the others retire."""
        with self._lock:
            while self._idle[function]:
                worker = self._idle[function].pop()
                # An idle worker has nothing to say, so this is true only of one that has died.
                if not worker.events.poll():
                    return worker
                self._discard(worker)
        return None

    def _discard(self, worker: _Worker) -> None:
        worker.events.close()
        self._workers.remove(worker)

    def _fork(self, function: str) -> _Worker:
        with self._template_lock:
            if self._stopped:
                raise InvocationFailed(503, "The server is stopping.")
            worker = self._ask_template(function)
            if worker is None:
                self._template.stop()
                self._start_template()
                worker = self._ask_template(function)
        if worker is None:
            raise InvocationFailed(502, f"Couldn't start a process for the {function} function.")
        with self._lock:
            self._workers.add(worker)
        return worker

    def _ask_template(self, function: str) -> _Worker | None:
        request = json.dumps({"function": function, "environment": self.variables}).encode()
        with suppress(OSError):
            ours, theirs = socket.socketpair()
            with ours, theirs:
                # Undoes any socket.setdefaulttimeout of the program that we run in.
                ours.setblocking(True)
                theirs.setblocking(True)
                socket.send_fds(self._template.channel, [request], [theirs.fileno()])
                if pid := self._template.channel.recv(32):
                    return _Worker(function, int(pid), Connection(ours.detach()))
        return None

    def _start_template(self) -> None:
        self._template = Child(
            "toolstash.local.template", environment=self._environment, stdout=subprocess.PIPE
        )
        self._log_reader = threading.Thread(
            target=self._read_logs, args=(self._template.output,), daemon=True
        )
        self._log_reader.start()

    def _read_logs(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                # Workers would block on a full pipe, so a closed terminal must not end this loop.
                with suppress(OSError, ValueError):
                    self._on_log(line.decode(errors="replace").rstrip("\n"))
