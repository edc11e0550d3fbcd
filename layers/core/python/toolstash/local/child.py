"""A child process that can't outlive this one, however this one ends."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any


class Child:
    """Runs a module that exits when its standard input, the other end of `channel`, closes.

    It gets a session of its own, so Ctrl-C reaches only the parent, which stops things in order.
    """

    def __init__(self, module: str, *arguments: str, environment: Mapping[str, str], **options: Any) -> None:
        self.channel, theirs = socket.socketpair()
        # Undoes any socket.setdefaulttimeout of the program that we run in.
        self.channel.setblocking(True)
        theirs.setblocking(True)
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps the user's files in the working directory from shadowing our imports.
                [sys.executable, "-P", "-m", module, *arguments],
                env=environment,
                stdin=theirs.fileno(),
                start_new_session=True,
                **options,
            )
        self.pid = self._process.pid
        self.output = self._process.stdout

    def stop(self) -> None:
        self.channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(3)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
