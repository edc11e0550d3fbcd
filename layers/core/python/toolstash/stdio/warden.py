"""Runs a server's command on a developer's machine, and sees that nothing which it started outlives it.

The server and its offspring are ended when it exits, when the warden gets SIGTERM, and when the warden's
parent dies, however that happens. It is run as a script, with only the standard library.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_TICK_SECONDS, _GRACE_SECONDS = 0.1, 0.5
_NOT_FOUND = 127


def main(parent: int, command: list[str]) -> int:
    if sys.platform == "linux":
        # What leaves the server's process group, as a daemon does, then falls to us when its parent ends.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    told_to_stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: told_to_stop.append(number))
    try:
        server = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"{command[0]} can't be run: {error.strerror}.", file=sys.stderr)
        return _NOT_FOUND
    while server.poll() is None and os.getppid() == parent and not told_to_stop:
        time.sleep(_TICK_SECONDS)
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(server.pid, number)
        with suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE_SECONDS)
    while orphans := _children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    status = server.wait()
    # As a shell reports an end by a signal.
    return status if status >= 0 else 128 - status


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            # After the program's name come its state and its parent.
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
