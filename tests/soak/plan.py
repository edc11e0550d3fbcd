"""The seeded list of things that the callers do."""

import random
from dataclasses import dataclass, replace
from itertools import count, cycle

from tests.soak import agent
from tests.soak.history import Exchange

# A write of unknown outcome stops its account from storing for over 30 s. So that hits go on, traffic
# moves along a ring of accounts, two at a time, and comes back when most of those marks have lapsed.
ACCOUNTS = 20
STEPS_PER_ACCOUNT = 150
PEOPLE = ("user-1", "user-2", "user-3")
ORDERS = ("1", "2", "3")

_ACTIONS = {"read": 880, "write": 85, "invalidate": 15, "clear": 10, "edit": 10}
_READS = {
    "get_order": 30,
    "get_stock": 22,
    "get_price": 20,
    "search": 10,
    "summarize": 12,
    "get_invoice": 3,
    "get_order_slowly": 3,
}
_WRITES = {"update_order": 60, "update_anything": 10, "update_order_slowly": 15, "update_by_code": 15}
# These come in turn, not by chance, so that a short run has each of them.
MISHAPS = ("reply lost", "writer killed", "lands late", "reply late", "fails after landing")
_WRITES_PER_MISHAP = 10
_STEPS_PER_KILL = 100


@dataclass(frozen=True)
class Step:
    request: Exchange
    # What the upstream is to do with a write.
    mishap: str = ""
    keyed: bool = False
    # How many send it at once, and how many times in a row.
    crowd: int = 1
    rounds: int = 1
    kills: bool = False


def steps(seed, calls):
    """Enough steps for that many tool calls. Invalidations, clears and edits come on top."""
    chance = random.Random(seed)
    mishaps = cycle(each for mishap in MISHAPS for each in (mishap, *[""] * (_WRITES_PER_MISHAP - 1)))
    for number in count(1):
        if calls <= 0:
            return
        step = _step(chance, number, mishaps)
        calls -= step.crowd * step.rounds * (step.request.action in ("read", "write"))
        yield replace(step, kills=number % _STEPS_PER_KILL == 0)


def _step(chance, number, mishaps):
    action, token = _pick(chance, _ACTIONS), f"step-{number}"
    if action in ("clear", "edit"):
        return Step(Exchange(action, chance.choice(list(agent.READS)), token=token))
    account = (number // STEPS_PER_ACCOUNT + chance.randrange(2)) % ACCOUNTS
    request = Exchange(action, None, f"account-{account}", chance.choice(PEOPLE), chance.choice(ORDERS))
    if action == "invalidate":
        return Step(replace(request, order=request.order if chance.random() < 0.7 else None))
    if action == "read":
        demand = chance.choices([{}, {"refresh": True}, {"max_age": 0.5}], [94, 3, 3])[0]
        crowd = 3 if chance.random() < 0.05 else 1
        return Step(replace(request, tool=_pick(chance, _READS), **demand), crowd=crowd)
    write = Step(replace(request, tool=_pick(chance, _WRITES), token=token), next(mishaps))
    if chance.random() < 0.5:
        return replace(write, keyed=True, crowd=chance.randint(1, 2), rounds=2)
    return write


def _pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]
