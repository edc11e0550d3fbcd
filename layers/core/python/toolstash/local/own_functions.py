"""A user's own Lambda handlers, for `lambda` tools: each in processes that take one event at a time."""

import json
import os
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from toolstash.local.child import Child
from toolstash.local.errors import LocalError
from toolstash.local.functions import TIMEOUTS
from toolstash.local.runtime import RAISED, RETURNED

_HANDLER = re.compile(r"\w+(\.\w+)*:\w+")
# A name, a partial ARN or an ARN, with or without a version or an alias.
_FUNCTION = re.compile(r"(?:.*:function:)?([^:]*).*")
_LOADING_SECONDS = 60


class _Instance:
    def __init__(self, name: str, handler: str, environment: Mapping[str, str]) -> None:
        search_path = json.dumps([str(Path.cwd()), *sys.path])
        # What the handler prints goes to stderr, since `dev --json` keeps stdout for itself.
        self._child = Child(
            "toolstash.local.own_runtime", name, handler, search_path, environment=environment, stdout=2
        )
        self.events = Connection(os.dup(self._child.channel.fileno()))

    def receive(self, seconds: float) -> bytes | None:
        """None if the process has ended, or stays silent."""
        with suppress(EOFError, OSError):
            return self.events.recv_bytes() if self.events.poll(seconds) else None
        return None

    def stop(self) -> None:
        self.events.close()
        self._child.stop()


class OwnFunctions:
    """`handlers` has `module:handler` by function name. Entering loads each, and raises LocalError."""

    def __init__(self, handlers: Mapping[str, str], environment: Mapping[str, str]) -> None:
        for name, handler in handlers.items():
            if not (name and _HANDLER.fullmatch(handler)):
                raise LocalError(f"Give a function as NAME=module:handler, not as {name}={handler}.")
        self._handlers, self._environment = dict(handlers), environment
        self._idle: dict[str, list[_Instance]] = {name: [] for name in handlers}
        self._instances: set[_Instance] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        try:
            for name, idle in self._idle.items():
                idle.append(self._start(name))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for instance in list(self._instances):
            self._stop(instance)

    def find(self, function: str) -> str | None:
        names = (function, _FUNCTION.sub(r"\1", function, count=1))
        return next((name for name in names if name in self._handlers), None)

    def invoke(self, name: str, event: bytes, client_context: str) -> tuple[bytes, bool]:
        """The reply's payload, and whether that reports an error."""
        with self._lock:
            instance = self._idle[name].pop() if self._idle[name] else None
        try:
            instance = instance or self._start(name)
        except LocalError as error:
            return _failure("Runtime.ImportModuleError", str(error))
        with suppress(OSError):
            instance.events.send_bytes(client_context.encode() + b"\n" + event)
        answer = instance.receive(TIMEOUTS["worker"])
        if answer is None:
            self._stop(instance)
            return _failure(
                "Runtime.ExitError", "The function's process ended or timed out before it replied."
            )
        with self._lock:
            self._idle[name].append(instance)
        return answer[1:], answer.startswith(RAISED)

    def _start(self, name: str) -> _Instance:
        instance = _Instance(name, self._handlers[name], self._environment)
        self._instances.add(instance)
        loaded = instance.receive(_LOADING_SECONDS)
        if loaded == RETURNED:
            return instance
        self._stop(instance)
        why = loaded[1:].decode() if loaded else "its process ended or hung"
        raise LocalError(f"Couldn't load {self._handlers[name]} for the function {name}: {why}")

    def _stop(self, instance: _Instance) -> None:
        with self._lock:
            if instance not in self._instances:
                return
            self._instances.remove(instance)
        instance.stop()


def _failure(kind: str, message: str) -> tuple[bytes, bool]:
    return json.dumps({"errorType": kind, "errorMessage": message}).encode(), True
