"""The steps that `toolstash demo` shows. Each states what it expects, and measures what happens."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from toolstash.client import Call, Client
from toolstash.local.sample.shop import SECONDS_PER_REQUEST, Shop

_LONGEST_THOUGHT = 12


@dataclass(frozen=True)
class Step:
    title: str
    person: str
    tool: str
    order_id: str
    answer: str
    cache: dict[str, int]
    runs: int

    @property
    def callers(self) -> int:
        return sum(self.cache.values())


@dataclass(frozen=True)
class Measurement:
    step: Step
    answers: list[str]
    cache: dict[str, int]
    reasons: list[str]
    runs: int
    milliseconds: int

    @property
    def holds(self) -> bool:
        return (self.answers, self.cache, self.runs) == ([self.step.answer], self.step.cache, self.step.runs)


STEPS = [
    Step("First call", "user-1", "get_order", "A1", "open", {"miss": 1}, runs=1),
    Step("The same again", "user-1", "get_order", "A1", "open", {"hit": 1}, runs=0),
    Step("Another person", "user-2", "get_order", "A1", "open", {"miss": 1}, runs=1),
    Step("A write", "user-1", "cancel_order", "A1", "cancelled", {"bypass": 1}, runs=1),
    Step("After the write", "user-1", "get_order", "A1", "cancelled", {"miss": 1}, runs=1),
    Step("A list", "user-3", "list_orders", "", "3 orders", {"bypass": 1}, runs=4),
    Step("Fetched ahead", "user-3", "track_parcel", "A7", "depot", {"hit": 1}, runs=0),
    Step("50 at once", "user-1", "get_order", "A2", "open", {"miss": 1, "hit": 49}, runs=1),
]


def take_tour(shop: Shop, client: Client) -> Iterator[Measurement]:
    for step in STEPS:
        yield _measure(step, shop, client.bind(person=step.person))


def _measure(step: Step, shop: Shop, client: Client) -> Measurement:
    before, started = len(shop.requests), time.perf_counter()
    with ThreadPoolExecutor(step.callers) as callers:
        arguments = {"order_id": step.order_id} if step.order_id else {}
        calls = list(callers.map(client.call, [step.tool] * step.callers, [arguments] * step.callers))
    milliseconds = round((time.perf_counter() - started) * 1000)
    # A model would be thinking now, while the worker fetches ahead.
    while len(shop.requests) - before < step.runs and time.perf_counter() - started < _LONGEST_THOUGHT:
        time.sleep(2 * SECONDS_PER_REQUEST)
    return Measurement(
        step,
        answers=sorted(set(map(_answer, calls))),
        cache=dict(Counter(call.cache.status for call in calls)),
        reasons=sorted({str(call.cache.reason) for call in calls if call.cache.status == "miss"}),
        runs=len(shop.requests) - before,
        milliseconds=milliseconds,
    )


def _answer(call: Call) -> str:
    if call.error:
        return call.error.message
    if "orders" in call.result:
        return f"{len(call.result['orders'])} orders"
    return str(call.result.get("state") or call.result["at"])
