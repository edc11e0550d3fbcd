"""Real engines that run at once, held to their number and their memory."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from toolstash.runners.code import crowd, runner
from toolstash.runners.job import NestedReply


def run_together(sources, failures):
    """Each waits in a nested call until that many have failed. Gives their errors' messages."""
    released = threading.Event()

    def run(source):
        job = SimpleNamespace(
            tool=SimpleNamespace(code=SimpleNamespace(source=source)),
            arguments={},
            nested_tools={"wait": None},
            tool_deadline=time.time() + 60,
            call_tool=lambda *_: released.wait(60) and NestedReply(),
        )
        error = runner.run(job).error
        return error and error.message

    failed = threading.Semaphore(0)
    with ThreadPoolExecutor(len(sources)) as threads, pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "_failed", _noting(failed, runner._failed))
        runs = [threads.submit(run, source) for source in sources]
        for _ in range(failures):
            assert failed.acquire(timeout=60)
        released.set()
        return [each.result() for each in runs]


def _noting(semaphore, action):
    return lambda *arguments: semaphore.release() or action(*arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_largest_are_stopped_until_the_rest_fit(monkeypatch):
    monkeypatch.setattr(crowd, "SHARED_BYTES", 100_000_000)
    large = "const held = new Uint8Array(60e6).fill(1); await tools.wait(); return held.length;"

    small, *others = run_together(["await tools.wait();", large, large, large], failures=2)

    assert small is None
    assert sorted(map(bool, others)) == [False, True, True]
    assert all("too much memory" in message for message in filter(None, others))


def test_one_too_many_does_not_run_and_its_place_comes_back(monkeypatch):
    monkeypatch.setattr(crowd.crowd, "places", threading.Semaphore(2))

    [message] = filter(None, run_together(["await tools.wait();"] * 3, failures=1))

    assert "did not run" in message
    assert run_together(["await tools.wait();"] * 2, failures=0) == [None, None]
