"""Runs the commands that start a local server, and watches their processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

TOOLSTASH = [sys.executable, "-m", "toolstash.cli"]


def eventually(condition, seconds=30):
    """The condition's first truthy value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


@contextmanager
def serving(folder, *arguments, **variables):
    """Runs a command until the block ends. With --json it waits until ready, and has `url` and `key`."""
    stdout, stderr = folder / "stdout.txt", folder / "stderr.txt"
    with stdout.open("w") as out, stderr.open("w") as err:
        command = [*TOOLSTASH, *map(str, arguments), "--port", "0"]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=out, stderr=err)
    run = SimpleNamespace(process=process, stdout=stdout.read_text, stderr=stderr.read_text)
    try:
        if "--json" in arguments:
            eventually(lambda: run.stdout().endswith("\n") or process.poll() is not None, 90)
            assert process.poll() is None, run.stderr()
            ready = json.loads(run.stdout())
            run.url, run.key = ready["url"], ready["admin_key"]
        yield run
    finally:
        process.terminate()
        process.wait(30)


def _parents_of_live_processes():
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid):
    parents, found = _parents_of_live_processes(), [pid]
    for each in found:
        found.extend(child for child, parent in parents.items() if parent == each)
    return found[1:]


def alive(pids):
    return set(pids) & _parents_of_live_processes().keys()


def parent_of(pid):
    return _parents_of_live_processes()[pid]


def cpu_seconds(pid):
    """A live process's, in all of its threads. This is the clock that Linux's `clock_getcpuclockid` gives."""
    return time.clock_gettime(~pid << 3 | 2)
