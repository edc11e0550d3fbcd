"""The seeded list of things that the callers do."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count, cycle

from tests.soak import agent
from tests.soak.arguments import NOTES, READING, WRITING, spelled
from tests.soak.history import Exchange
from tests.soak.mix import ACCOUNTS, PEOPLE

# These befall every ninth write, in turn.
MISHAPS = ("reply lost", "writer killed", "lands late", "reply late", "fails after landing")
# Each has rounds of decisions that are sent at once.
_DECISIONS = ((("approve",),), (("deny",), ("approve",)), (("approve", "approve"),), (("approve", "deny"),))
_INTRUSIONS = ("call_read_tool", "expired token", "forged signature", "another's code")
CROWD = 5
# Shares of reads, of single calls and of all calls.
_NOTED_SHARE, _MCP_SHARE, _FORWARDED_SHARE = 0.01, 0.7, 0.1


@dataclass(frozen=True)
class Step:
    # Several are a turn.
    requests: tuple[Exchange, ...]
    # How many send it at once, and how many times in a row.
    crowd: int = 1
    repeats: int = 1
    decisions: tuple[tuple[str, ...], ...] = ()
    # What the same caller does next, after so many seconds.
    then: "Step | None" = None
    pause: float = 0

    @property
    def calls(self):
        own = sum(each.action in ("read", "write") for each in self.requests) * self.crowd * self.repeats
        return own + (self.then.calls if self.then else 0)

    @property
    def has_mishap(self):
        return any(each.mishap for each in self.requests) or bool(self.then and self.then.has_mishap)


def steps(seed, calls, mix, with_mishaps=True):
    """Enough steps for that many reads and writes. Other requests come on top."""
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
        self._decisions, self._intrusions = cycle(_DECISIONS), cycle(_INTRUSIONS)
        self._tokens = (f"step-{number}" for number in count(1))

    def step(self):
        kind = next(self._kinds)
        by = self._somebody(kind)
        match kind:
            case "turn":
                return self._turn(by)
            case "read":
                return Step((self._alone(self._read(by)),), crowd=3 if self._happens(0.1) else 1)
            case "write":
                write = self._alone(self._write(by, next(self._writes)))
                return (
                    Step((write,), self._chance.randint(1, 2), repeats=2) if write.keyed else Step((write,))
                )
            case "crowd":
                return Step((replace(by, action="read", tool="get_report", order=next(self._tokens)),), CROWD)
            case "approval":
                return Step((self._alone(self._write(by, "refund")),), decisions=next(self._decisions))
            case "browse":
                return self._browse(by)
            case "intrusion":
                return Step((self._intrusion(by),))
        return Step((self._other_request(by),))

    def _somebody(self, kind):
        by = Exchange(kind, None, self._pick(ACCOUNTS), self._pick(PEOPLE))
        by.environment = self._pick(self._mix.environments)
        by.conversation = "chat-1" if kind == "context" or self._happens(self._mix.conversations) else None
        if kind in ("turn", "read", "write", "browse") and self._happens(self._mix.narrow_keys):
            by.shows = "narrow key"
        elif by.person.startswith(agent.SIGN_IN) and by.environment == "production" and self._happens(0.7):
            by.shows = "token"
        return by

    def _other_request(self, by):
        token, order = (
            next(self._tokens),
            self._pick(self._mix.orders_written) if self._happens(0.7) else None,
        )
        match by.action:
            case "invalidate":
                return replace(by, order=order, shows="key")
            case "webhook":
                return replace(by, action="invalidate", order=order, via="webhook", shows="signature")
            case "clear" | "edit":
                return Exchange(by.action, self._chance.choice(agent.EDITED), token=token)
            case "secret":
                return replace(by, tool="api_key", person=None, token=token)
            case "erase":
                return replace(by, person=self._chance.choice([by.person, None]), token=token)
            case "connect" | "disconnect":
                return self._alone(replace(by, tool="drive", token=token))
            case "read_on":
                return self._alone(by)
        return by

    def _intrusion(self, by):
        """A request that must be refused."""
        match how := next(self._intrusions):
            case "call_read_tool":
                return replace(self._alone(self._write(by, next(self._writes))), through=how, mishap="")
            case "expired token":
                by = replace(self._read(by, "get_terms"), environment="production", person=list(PEOPLE)[1])
            case "forged signature":
                by = self._other_request(replace(by, action="webhook"))
            case "another's code":
                by = self._other_request(replace(by, action="connect"))
        return replace(by, shows=how)

    def _turn(self, by):
        by = replace(by, turn=next(self._tokens), for_model=self._happens(0.5))
        calls = [self._call_of_a_turn(by) for _ in range(self._chance.randint(5, 25))]
        if all(call.action != "write" for call in calls):
            # A repeat would wait for a step of its own, which costs much and matters only around a write.
            calls = {(call.tool, call.order, spelled(call.extra)): call for call in calls}.values()
        if any(call.shows != by.shows for call in calls):
            calls = [replace(call, shows="key") for call in calls]
        # A call that its caller must run holds back the steps after it, which would then test nothing.
        return Step(tuple(sorted(calls, key=_needs_its_caller)))

    def _call_of_a_turn(self, by):
        if self._happens(self._mix.turn_writes):
            return self._write(by, next(self._writes))
        if self._happens(self._mix.turn_searches):
            return replace(by, action="find", tool=self._chance.choice([*agent.TOOLS, "log_in"]))
        return self._read(by)

    def _browse(self, by):
        """A list, and then what its rule has fetched ahead. Their note is one that nobody else sends."""
        listing = replace(self._read(by, "list_orders"), extra={"note": {"browser": next(self._tokens)}})
        parcel = replace(by, action="read", tool="get_parcel", extra=listing.extra, turn=next(self._tokens))
        orders = dict.fromkeys((listing.order, agent.BUSY_ORDER))
        then = Step(tuple(replace(parcel, order=order) for order in orders))
        if self._happens(self._mix.hasty_browsers):
            then = Step((replace(self._write(by, "update_order"), order=agent.BUSY_ORDER),), then=then)
        return Step((self._alone(listing),), then=then, pause=self._chance.choice([0.05, 0.5, 1, 1]))

    def _read(self, by, tool=None):
        tool = tool or next(self._reads)
        demand = self._chance.choices([{}, {"refresh": True}, {"max_age": 0.5}], [986, 7, 7])[0]
        read = replace(by, action="read", tool=tool, order=self._pick(self._mix.orders_read), **demand)
        if tool == "get_sorted":
            read.order = "1"
        is_noted = tool == "get_sorted" or self._happens(_NOTED_SHARE)
        return self._addressed(read, READING, is_noted, ["call_read_tool", "call_tool"])

    def _write(self, by, tool):
        write = replace(by, action="write", tool=tool, order=self._pick(self._mix.orders_written))
        write.token, write.mishap, write.keyed = next(self._tokens), next(self._mishaps), self._happens(0.5)
        return self._addressed(write, WRITING, True, ["call_tool"])

    def _addressed(self, call, statements, is_noted, built_ins):
        """With its extra arguments, and sometimes through a built-in tool."""
        call.extra = (
            {"statement": self._chance.choice(statements[call.tool])} if call.tool in statements else {}
        )
        if is_noted:
            call.extra["note"] = self._chance.choice(NOTES)
        if _needs_its_caller(call):
            # Someone who has signed in may not run a function.
            call.shows = "key" if call.shows == "token" else call.shows
        elif self._happens(_FORWARDED_SHARE):
            call.through = self._chance.choice(built_ins)
        return call

    def _alone(self, request):
        """A single request often goes over MCP, where that can carry it."""
        fits = not (_needs_its_caller(request) or request.max_age or (request.refresh and request.through))
        return replace(request, via="mcp", for_model=True) if fits and self._happens(_MCP_SHARE) else request

    def _happens(self, share):
        return self._chance.random() < share

    def _pick(self, weights):
        return self._chance.choices(list(weights), list(weights.values()))[0]

    def _deck(self, weights):
        """Deals each as often as its weight before any comes again, so that a short run has them all."""
        cards = list(Counter(weights).elements())
        while True:
            yield from self._chance.sample(cards, len(cards))


def _needs_its_caller(request):
    return request.action in ("read", "write") and request.tool.endswith("_in_caller")
