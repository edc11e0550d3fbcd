"""Reads, writes, clears, edits and time in a seeded random order, against a model of every outcome."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count, cycle

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.support.tools import calling, clear, invalidate, kept, read, served, write
from tests.support.upstream import Reply

# Time moves in steps that no ttl or max_age is near a multiple of, so the real clock never decides.
STEP = 700
TTLS, MAX_AGE = (1000, 2500), 1700
READS = {"anything": None, "order": ["order:{id}"], "reference": []}
WRITES = {"change_anything": None, "change_order": ["order:{id}"], "change_nothing": []}
PARENT, NESTED = "summary", ["order", "reference"]
PRECEDENCE = ["edited", "cleared", "secret", "invalidated"]

scopes = st.sampled_from([("one", "user-1"), ("one", "user-2"), ("two", "user-1")])
ids = st.sampled_from([1, 2])
readers = st.sampled_from([*READS, PARENT])


@dataclass
class Stored:
    result: object
    began: int
    ttl: int
    overtaken_by: set = field(default_factory=set)


class Model:
    """The contract, kept the plain way: every change visits every stored result."""

    def __init__(self, accounts):
        self.accounts = accounts
        self.now = 0
        self.ttls = dict.fromkeys([*READS, PARENT], TTLS[1])
        self.stored = {}
        self.unsettled = []
        self.runs = 0

    def read(self, tool, id, scope, refresh=False, max_age=None):
        """How the call is served, whether it is stored, and its result."""
        key = (tool, id, scope[:1] if tool == "anything" else scope)
        reason = "refresh" if refresh else self._why_unusable(self.stored.get(key), self.ttls[tool], max_age)
        if reason is None:
            return "hit", None, self.stored[key]
        if tool == PARENT:
            limit = min(self.ttls[tool], max_age or self.ttls[tool])
            parts = [self.read(nested, id, scope, refresh, limit)[2] for nested in NESTED]
            made = Stored([part.result for part in parts], min(part.began for part in parts), self.ttls[tool])
        else:
            self.runs += 1
            made = Stored(self.runs, self.now, self.ttls[tool])
        if any(self.reaches(written, tool, id, scope[0]) for written in self.unsettled):
            return reason, "write_in_flight", made
        self.stored[key] = made
        return reason, "stored", made

    def overtake(self, cause, is_reached):
        for (tool, id, scope), stored in self.stored.items():
            if is_reached(tool, id, scope[0]):
                stored.overtaken_by.add(cause)

    def reaches(self, written, tool, id, account):
        writer, written_id, written_account = written
        is_apart = self.accounts == "separate" and account != written_account
        if is_apart or writer == "change_nothing" or tool == "reference":
            return False
        return tool == "anything" or writer == "change_anything" or id == written_id

    def _why_unusable(self, stored, ttl, max_age):
        if stored is None:
            return "cold"
        if self.now - stored.began > min(stored.ttl, ttl):
            return "expired"
        if stored.overtaken_by:
            return min(stored.overtaken_by, key=PRECEDENCE.index).replace("secret", "edited")
        return "too_old" if max_age and self.now - stored.began > max_age else None


def uses(tool, other):
    return tool == other or (tool == PARENT and other in NESTED)


class Gateway(RuleBasedStateMachine):
    def __init__(self, stack, upstream, seen, accounts):
        super().__init__()
        self.stack, self.upstream, self.seen = stack, upstream, seen
        self.model, self.versions, self.asked = Model(accounts), dict.fromkeys(READS, 0), []
        runs = count(1)
        upstream.on("/read", lambda request: next(runs))
        self.apply()
        for account in ("one", "two"):
            stack.set_secret("key", "first-value", account=account)

    def teardown(self):
        self.stack.admin("DELETE", "")

    def apply(self, keep_results=False):
        tools = {name: write(self.upstream, writes=records) for name, records in WRITES.items()}
        for name, records in READS.items():
            path = f"/read?version={self.versions[name]}" + ("&key=${secret:key}" if name == "order" else "")
            reuse = {"ttl": self.model.ttls[name], "share": "account" if name == "anything" else "person"}
            tools[name] = read(self.upstream, path, reads=records, reuse=reuse)
        tools[PARENT] = calling(*NESTED, reuse={"ttl": self.model.ttls[PARENT]})
        self.stack.apply(
            keep_results, accounts=self.model.accounts, secrets={"key": {"per": "account"}}, tools=tools
        )

    def compare(self, tool, id, scope, **demand):
        call = self.stack.call(tool, {"id": id}, account=scope[0], person=scope[1], **demand)
        reason, stored, made = self.model.read(tool, id, scope, **demand)
        assert (served(call), kept(call), call["result"]) == (reason, stored, made.result)
        self.seen.update([reason, stored])

    @initialize(first=st.lists(st.tuples(readers, ids, scopes), min_size=2, max_size=2, unique=True))
    def start_with_two_reads(self, first):
        self.asked += first

    @invariant()
    def the_latest_reads_are_served_as_the_model_says(self):
        for asked in self.asked[-2:]:
            self.compare(*asked)

    @rule(tool=readers, id=ids, scope=scopes, refresh=st.booleans())
    def read(self, tool, id, scope, refresh):
        self.compare(tool, id, scope, refresh=refresh)
        self.asked.append((tool, id, scope))

    @rule(steps=st.integers(1, 4), max_age=st.sampled_from([MAX_AGE, STEP // 2, None]))
    def let_time_pass(self, steps, max_age):
        self.stack.advance(steps * STEP)
        self.model.now += steps * STEP
        self.model.unsettled.clear()
        for asked in self.asked[-1:]:
            self.compare(*asked, max_age=max_age)

    @rule(tool=st.sampled_from(list(WRITES)), id=ids, scope=scopes, status=st.sampled_from([200, 409, 500]))
    def write(self, tool, id, scope, status):
        self.upstream.on("/write", Reply(status=status))
        self.stack.call(tool, {"id": id}, account=scope[0], person=scope[1])
        written = (tool, id, scope[0])
        self.model.overtake("invalidated", lambda *result: self.model.reaches(written, *result))
        self.model.unsettled += [written] if status >= 500 else []

    @rule(id=st.none() | ids, scope=scopes)
    def report_a_change(self, id, scope):
        invalidate(self.stack, id and {"records": [f"order:{id}"]}, account=scope[0], person=scope[1])
        written = ("change_order" if id else "change_anything", id, scope[0])
        self.model.overtake("invalidated", lambda *result: self.model.reaches(written, *result))

    @rule(cleared=readers)
    def clear(self, cleared):
        clear(self.stack, cleared)
        self.model.overtake("cleared", lambda tool, *_: uses(tool, cleared))

    @rule(edited=st.sampled_from(list(READS)), keep_results=st.booleans())
    def edit_or_undo(self, edited, keep_results):
        self.versions[edited] ^= 1
        self.apply(keep_results)
        self.model.overtake("edited", lambda tool, *_: uses(tool, edited) and not keep_results)

    @rule(tool=readers, ttl=st.sampled_from(TTLS))
    def set_ttl(self, tool, ttl):
        self.model.ttls[tool] = ttl
        self.apply()

    @rule(owner=st.sampled_from(["one", "two"]))
    def change_the_secret(self, owner):
        self.seen["secrets"] += 1
        self.stack.set_secret("key", f"value-number-{self.seen['secrets']}", account=owner)
        self.model.overtake("secret", lambda tool, _, account: uses(tool, "order") and account == owner)


def test_every_hit_miss_reason_and_result_is_the_models(stack, upstream):
    seen, accounts = Counter(), cycle(["shared", "separate"])
    run_state_machine_as_test(
        lambda: Gateway(stack, upstream, seen, next(accounts)),
        settings=settings(
            max_examples=8,
            stateful_step_count=25,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )

    reasons = {"hit", "cold", "expired", "cleared", "edited", "invalidated", "refresh", "too_old"}
    assert reasons | {"stored", "write_in_flight"} <= set(seen), "the examples left some outcome untried"
