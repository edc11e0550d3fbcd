"""Threads that take turns with large results."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolstash import memory

HEAVY = b"{}," * 1_000_000


@pytest.fixture
def read_beside():
    """Starts a thread that makes room for the data, and gives its future."""

    def read(data, seconds):
        with memory.sharing_room(time.time() + seconds):
            memory.make_room(data)

    with ThreadPoolExecutor() as threads:
        yield lambda data, seconds=600: threads.submit(read, data, seconds)


@pytest.fixture
def someone_waits(monkeypatch):
    event, wait = threading.Event(), memory._changed.wait
    monkeypatch.setattr(memory._changed, "wait", lambda seconds: event.set() or wait(seconds))
    return event


def test_a_large_result_waits_until_the_other_steps_aside(read_beside, someone_waits):
    with memory.sharing_room(time.time() + 600):
        memory.make_room(HEAVY)
        other = read_beside(HEAVY)
        assert (someone_waits.wait(30), other.done()) == (True, False)
        memory.step_aside()
        other.result(30)


def test_results_that_fit_together_do_not_wait(read_beside, someone_waits):
    with memory.sharing_room(time.time() + 600):
        memory.make_room(b"a" * 1_000_000)
        read_beside(b"a" * 1_000_000).result(30)
    assert not someone_waits.is_set()


def test_nobody_waits_past_the_deadline_since_a_writes_reply_must_be_read(read_beside):
    with memory.sharing_room(time.time() + 600):
        memory.make_room(HEAVY)
        assert read_beside(HEAVY, seconds=0).exception(30) is None
