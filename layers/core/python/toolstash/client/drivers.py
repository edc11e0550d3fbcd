"""The two ways to carry out a flow: blocking, and on an event loop."""

import asyncio
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any, assert_never

import httpx

from toolstash.client.connections import Connections
from toolstash.client.transport import Flow, Invoke, Ran, SideBySide, Step, T


def run(flow: Flow[T], connections: Connections) -> T:
    try:
        step = next(flow)
        while True:
            try:
                step = flow.send(_take(step, connections))
            except httpx.RequestError as error:
                step = flow.throw(error)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        flow.close()


async def run_async(flow: Flow[T], connections: Connections) -> T:
    try:
        step = next(flow)
        while True:
            try:
                step = flow.send(await _take_async(step, connections))
            except httpx.RequestError as error:
                step = flow.throw(error)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        # A flow that is cancelled must end its span in this task, and not wherever it is collected.
        flow.close()


def _take(step: Step, connections: Connections) -> Any:
    match step:
        case httpx.Request():
            return connections.send(step)
        case float() | int():
            return time.sleep(step)
        case SideBySide(flows):
            with ThreadPoolExecutor(len(flows)) as pool:
                futures = [pool.submit(copy_context().run, run, flow, connections) for flow in flows]
            return [future.exception() or future.result() for future in futures]
        case Invoke(is_async=True):
            # On a thread, since this one may be running a loop already.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(copy_context().run, asyncio.run, _take_async(step, connections)).result()
        case Invoke():
            try:
                with _heartbeats(step, connections), step.scope():
                    return Ran(step.work())
            except BaseException as error:
                return Ran(error=error)
        case _:
            assert_never(step)


async def _take_async(step: Step, connections: Connections) -> Any:
    match step:
        case httpx.Request():
            return await connections.send_async(step)
        case float() | int():
            return await asyncio.sleep(step)
        case SideBySide(flows):
            return await asyncio.gather(
                *(run_async(flow, connections) for flow in flows), return_exceptions=True
            )
        case Invoke():
            try:
                with _heartbeats(step, connections), step.scope():
                    return Ran(await (step.work() if step.is_async else asyncio.to_thread(step.work)))
            except GeneratorExit:
                raise
            except BaseException as error:
                return Ran(error=error)
        case _:
            assert_never(step)


@contextmanager
def _heartbeats(step: Invoke, connections: Connections) -> Iterator[None]:
    """From a thread, so that they go on while the function blocks its own thread or loop."""
    ended = threading.Event()

    def beat(request: httpx.Request, seconds: float) -> None:
        while not ended.wait(seconds):
            with suppress(httpx.RequestError):
                connections.send(request)

    if step.heartbeat:
        threading.Thread(target=beat, args=step.heartbeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
