"""The servers of one `mcp.json`, run on this machine: a warm process for each server and `env`."""

import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from toolstash.definitions.jsontext import JsonObject
from toolstash.runners.mcp.stdio import function_suffix
from toolstash.stdio.config import Config, ConfigError, Program
from toolstash.stdio.relay import Launch, Relay

_MOST_PROCESSES = 16
_CREDENTIALS_IDLE_SECONDS = 600


def warded(launch: Launch) -> Launch:
    warden = [sys.executable, "-I", "-S", str(Path(__file__).with_name("warden.py")), str(os.getpid())]
    return launch._replace(command=[*warden, *launch.command])


@dataclass
class _Slot:
    relay: Relay
    # Whether an upstream gave it variables, which may be somebody's credentials.
    was_given_env: bool
    busy: threading.Lock = field(default_factory=threading.Lock)
    # The calls that have it, or wait for it.
    users: int = 0
    last_used: float = 0


class Servers:
    """Calls with one `env` take turns at one process, as a server that keeps state or locks a file needs."""

    def __init__(self) -> None:
        # By the end of each server's function name: its launch, or why it has none.
        self._launches: dict[str, Launch | str] = {}
        self._absent = "Give `toolstash dev` an agent file with an mcp.json beside it."
        # What each file held when it was read.
        self._contents: dict[Path, bytes | None] = {}
        # The one that was used last comes last.
        self._slots: dict[str, _Slot] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._launches = {}
        for slot in list(self._slots.values()):
            slot.relay.interrupt()
        self._retire(keep=0)

    def use(self, path: Path) -> bool:
        """Runs this file's servers from now on. False if it has changed since it was first given.

        It is never read again, as a tool that writes files could otherwise have any command run.
        """
        content = path.read_bytes() if path.is_file() else None
        if path in self._contents:
            return content == self._contents[path]
        self._contents[path] = content
        try:
            config = Config.read(path)
        except ConfigError as error:
            self._absent = str(error)
            return True
        self._launches = {
            function_suffix(name): _launch(config, name) for name in config.entries
        } | self._launches
        self._absent = f"{path} didn't have it when the gateway started."
        return True

    def why_not(self, name: str) -> str | None:
        """Why that server can't be run."""
        launch = self._launches.get(
            function_suffix(name), f"The server `{name}` can't be run. {self._absent}"
        )
        return launch if isinstance(launch, str) else None

    def answer(self, suffix: str, event: JsonObject) -> JsonObject:
        launch = self._launches.get(suffix, self._absent)
        if isinstance(launch, str):
            return {"failure": "unstarted", "detail": launch}
        key = repr((suffix, sorted(event["env"].items())))
        with self._lock:
            slot = self._slots.pop(key, _Slot(Relay(warded(launch)), bool(event["env"])))
            self._slots[key] = slot
            slot.users += 1
        try:
            self._retire(keep=_MOST_PROCESSES)
            if not slot.busy.acquire(timeout=max(event["deadline"] - time.time(), 0)):
                return {"failure": "timeout"}
            try:
                return slot.relay.answer(event)
            finally:
                slot.busy.release()
        finally:
            with self._lock:
                slot.users -= 1
                slot.last_used = time.time()

    def retire_idle(self) -> None:
        """So that a credential isn't held for long after its secret is deleted, or its person erased."""
        since = time.time() - _CREDENTIALS_IDLE_SECONDS
        self._end(lambda idle: [key for key, slot in idle if slot.was_given_env and slot.last_used < since])

    def _retire(self, keep: int) -> None:
        """Ends the idle processes that were used longest ago, until only that many are left."""
        self._end(lambda idle: [key for key, _ in idle[: max(len(self._slots) - keep, 0)]])

    def _end(self, choose: Callable[[list[tuple[str, _Slot]]], list[str]]) -> None:
        """`choose` gets the idle slots with their keys, and returns the keys of those that are to end."""
        with self._lock:
            idle = [(key, slot) for key, slot in self._slots.items() if not slot.users]
            retired = [self._slots.pop(key) for key in choose(idle)]
        for slot in retired:
            slot.relay.stop()


def _launch(config: Config, name: str) -> Launch | str:
    try:
        server = config.server(name)
    except ConfigError as error:
        return str(error)
    if isinstance(server, Program):
        return server.launch(config.folder)
    return str(config.fault(name, "has a `url`, which its upstream should have in place of `server`"))
