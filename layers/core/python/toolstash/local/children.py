"""Child processes that can't outlive their parent, however it ends."""

import os
import signal
import subprocess
import sys

from collections.abc import Mapping
from typing import Any


def start_child(
    module: str, *arguments: str, environment: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Runs a module that watches its standard input, which closes when this process ends.

    It gets a session of its own, so Ctrl-C reaches only the parent, which stops things in order.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env=environment,
        stdin=subprocess.PIPE,
        start_new_session=True,
        **options,
    )


def stop_child(child: subprocess.Popen[bytes]) -> None:
    assert child.stdin is not None
    child.stdin.close()
    try:
        child.wait(5)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
