"""Reads a source in a process of its own, so that no document can take all of a server's time or memory.

A small one can ask for any amount of either: by aliases, by references, or by a name that it repeats.
"""

import os
import pickle
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from toolstash.definitions import limits
from toolstash.importers.offers import CannotImport

T = TypeVar("T")
MEMORY_BYTES = 640 * limits.MEBIBYTE
_ADVICE = "Import it with `toolstash import`, which has no such limit, or give a smaller one."


def confined(work: Callable[[], T], deadline: float) -> T:
    """`work`, and what it returns or raises, must be fit to pickle."""
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(MEMORY_BYTES)],
            input=pickle.dumps(work),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=deadline - time.time(),
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise CannotImport(f"The source takes too long to read in one request. {_ADVICE}") from None
    # Where Python would raise MemoryError, a library in C or Rust aborts.
    if ended.returncode < 0 or b"MemoryError" in ended.stderr:
        raise CannotImport(f"The source takes more memory to read than the gateway has. {_ADVICE}")
    if ended.returncode:
        raise ChildProcessError(ended.stderr.decode(errors="replace"))
    outcome: T | CannotImport = pickle.loads(ended.stdout)
    if isinstance(outcome, CannotImport):
        raise outcome
    return outcome


def _serve(memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    try:
        outcome = pickle.load(sys.stdin.buffer)()
    except CannotImport as refusal:
        outcome = refusal
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
