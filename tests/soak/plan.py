"""The seeded list of things that the callers do."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count, cycle
from typing import NamedTuple

from tests.soak import agent
from tests.soak.history import Exchange

# Weights, as in all the tables here. Traffic is lopsided, so that there are both hits and races.
ACCOUNTS = {"account-1": 3, "account-2": 1}
PEOPLE = {"user-1": 3, "user-2": 1}
_ORDERS_READ = {"1": 5, "2": 3, "3": 1}
_ORDERS_WRITTEN = {"1": 1, "2": 1, "3": 3}
# These befall every ninth write, in turn.
MISHAPS = ("reply lost", "writer killed", "lands late", "reply late", "fails after landing")
# Each has rounds of decisions that are sent at once.
_DECISIONS = ((("approve",),), (("deny",), ("approve",)), (("approve", "approve"),), (("approve", "deny"),))
CROWD = 5
_STEPS = {
    "turn": 80,
    "read": 50,
    "write": 12,
    "crowd": 6,
    "approval": 4,
    "context": 10,
    "recall": 5,
    "invalidate": 2,
    "clear": 2,
    "edit": 2,
    "secret": 2,
    "erase": 1,
}
_READS = {
    "get_order": 20,
    "get_stock": 20,
    "get_price": 3,
    "get_terms": 20,
    "search": 2,
    "get_profile": 15,
    "get_rate": 4,
    "get_by_mcp": 12,
    "get_in_caller": 4,
    "summarize": 4,
    "get_invoice": 1,
    "get_order_slowly": 1,
}
_WRITES = {
    "update_order": 4,
    "update_anything": 1,
    "update_order_slowly": 1,
    "update_profile": 2,
    "update_by_mcp": 2,
    "update_in_caller": 2,
    "update_by_code": 2,
}


class Mix(NamedTuple):
    """How often each thing is done."""

    steps: dict = _STEPS
    reads: dict = _READS
    writes: dict = _WRITES
    orders_read: dict = _ORDERS_READ
    orders_written: dict = _ORDERS_WRITTEN
    # The shares of a turn's calls that write, and of steps that are in a conversation.
    turn_writes: float = 0.01
    conversations: float = 0.25


# A long round has room for more turns between its changes, so that results live long enough to be overtaken.
LONG_MIX = Mix(_STEPS | {"turn": 180}, turn_writes=0.006)


@dataclass(frozen=True)
class Step:
    # Several are a turn.
    requests: tuple[Exchange, ...]
    # How many send it at once, and how many times in a row.
    crowd: int = 1
    repeats: int = 1
    decisions: tuple[tuple[str, ...], ...] = ()

    @property
    def calls(self):
        return sum(each.action in ("read", "write") for each in self.requests) * self.crowd * self.repeats


def steps(seed, calls, mix, with_mishaps=True):
    """Enough steps for that many tool calls. Other requests come on top."""
    planner = _Planner(seed, mix, with_mishaps)
    while calls > 0:
        step = planner.step()
        calls -= step.calls
        yield step


class _Planner:
    def __init__(self, seed, mix, with_mishaps):
        self._chance, self._mix = random.Random(seed), mix
        self._kinds, self._reads, self._writes = map(self._deck, (mix.steps, mix.reads, mix.writes))
        mishaps = self._chance.sample(MISHAPS, len(MISHAPS)) if with_mishaps else [""]
        self._mishaps = cycle(each for name in mishaps for each in ("", "", name, *[""] * 6))
        self._decisions = cycle(_DECISIONS)
        self._tokens = (f"step-{number}" for number in count(1))

    def step(self):
        kind, chance = next(self._kinds), self._chance
        conversation = "chat-1" if kind == "context" or chance.random() < self._mix.conversations else None
        by = Exchange(kind, None, self._pick(ACCOUNTS), self._pick(PEOPLE), conversation=conversation)
        match kind:
            case "turn":
                return self._turn(replace(by, turn=next(self._tokens)))
            case "read":
                return Step((self._read(by),), crowd=3 if chance.random() < 0.1 else 1)
            case "write":
                write = self._write(by, next(self._writes))
                return Step((write,), chance.randint(1, 2), repeats=2) if write.keyed else Step((write,))
            case "crowd":
                return Step((replace(by, action="read", tool="get_report", order=next(self._tokens)),), CROWD)
            case "approval":
                return Step((self._write(by, "refund"),), decisions=next(self._decisions))
            case "invalidate":
                by = replace(
                    by, order=self._pick(self._mix.orders_written) if chance.random() < 0.7 else None
                )
            case "clear" | "edit":
                by = Exchange(kind, chance.choice(agent.EDITED), token=next(self._tokens))
            case "secret":
                by = replace(by, tool="api_key", person=None, token=next(self._tokens))
            case "erase":
                by = replace(by, person=chance.choice([by.person, None]), token=next(self._tokens))
        return Step((by,))

    def _turn(self, by):
        calls = [
            self._write(by, next(self._writes))
            if self._chance.random() < self._mix.turn_writes
            else self._read(by)
            for _ in range(self._chance.randint(5, 25))
        ]
        if all(call.action == "read" for call in calls):
            # A repeat would wait for a step of its own, which costs much and matters only around a write.
            calls = {(call.tool, call.order): call for call in calls}.values()
        # A call that its caller must run holds back the steps after it, which would then test nothing.
        return Step(tuple(sorted(calls, key=lambda call: call.tool.endswith("_in_caller"))))

    def _read(self, by):
        demand = self._chance.choices([{}, {"refresh": True}, {"max_age": 0.5}], [98, 1, 1])[0]
        return replace(
            by, action="read", tool=next(self._reads), order=self._pick(self._mix.orders_read), **demand
        )

    def _write(self, by, tool):
        write = replace(by, action="write", tool=tool, order=self._pick(self._mix.orders_written))
        return replace(
            write, token=next(self._tokens), mishap=next(self._mishaps), keyed=self._chance.random() < 0.5
        )

    def _pick(self, weights):
        return self._chance.choices(list(weights), list(weights.values()))[0]

    def _deck(self, weights):
        """Deals each as often as its weight before any comes again, so that a short run has them all."""
        cards = list(Counter(weights).elements())
        while True:
            yield from self._chance.sample(cards, len(cards))
