"""A short soak, and proof that its checker notices what it is meant to."""

from dataclasses import asdict, replace

import pytest

from tests.soak import plan
from tests.soak.checker import KINDS, check
from tests.soak.figures import report, shortfalls
from tests.soak.history import Exchange, History, Kill, Visit
from tests.soak.run import soak

CALLS = 800
# A repeat of a killed call waits 25 s for it, which a short run can't afford to see out.
PATIENCE = 5


def kinds(history):
    return {violation.kind for violation in check(history)}


def test_no_promise_breaks_while_workers_die_and_the_store_misbehaves():
    history = soak(CALLS, seed=1, seconds=150, patience=PATIENCE)

    print(report(history))
    assert check(history) == []
    assert shortfalls(history, CALLS) == []


@pytest.mark.parametrize(
    ("plant", "kind"), [("lost-stamps", "behind a write"), ("lost-idempotency-keys", "repeated write")]
)
def test_the_checker_notices_a_store_that_loses_writes(plant, kind):
    assert kind in kinds(soak(200, seed=1, seconds=60, patience=PATIENCE, plant=plant))


def test_a_seed_fixes_the_plan():
    assert list(plan.steps(1, 500)) == list(plan.steps(1, 500)) != list(plan.steps(2, 500))


def test_a_run_in_which_nothing_happened_falls_short():
    lacking = "\n".join(shortfalls(answered(), 100))

    assert all(what in lacking for what in ("calls: 1,", "kills: 0", "`edited`: 0", "reply dropped`: 0"))


SCOPE = {"account": "account-1", "person": "user-1", "order": "1"}
RUN = Visit(0, 100, "read", "get_order", **SCOPE, token="first")
LANDING = Visit(1, 101, "write", "update_order", **SCOPE, token="write-1")
WRITE = Exchange("write", "update_order", **SCOPE, token="write-1", sent=100.5, answered=102, status=200)
KILLED = replace(
    WRITE, status=502, reply={"detail": "The gateway function's process ended before it replied."}
)


def success(result):
    return {
        "status": "succeeded",
        "result": result,
        "cache": dict.fromkeys(("status", "reason", "not_stored")),
    }


def answered(*others, run=RUN, visits=(), kills=(), **changes):
    """A history in which a read at 110 s is answered by a run at 100 s."""
    read = Exchange("read", run.tool, **SCOPE, sent=110, answered=111, status=200, reply=success(asdict(run)))
    return History([replace(read, **changes), *others], [run, *visits], list(kills))


def change(action, **changes):
    return replace(
        Exchange(action, "get_order", **SCOPE, token="new", sent=101, answered=102, status=200), **changes
    )


def nested(**changes):
    stock = replace(RUN, number=2, at=103, tool="get_stock", person="")
    reply = success([asdict(RUN), asdict(stock)])
    return answered(visits=[replace(LANDING, **changes), stock], tool="summarize", sent=104, reply=reply)


DOCTORED = [
    ("another scope", answered(person="user-2")),
    ("another scope", answered(account="account-2")),
    ("another scope", answered(run=replace(RUN, tool="get_stock", account="account-2", person=""))),
    ("altered result", answered(order="2")),
    ("altered result", answered(reply=success(None))),
    ("altered result", answered(reply=success(asdict(RUN) | {"padding": "cut"}))),
    ("behind a write", answered(visits=[replace(LANDING, person="user-2")])),
    ("behind a write", answered(visits=[replace(LANDING, tool="update_anything", order="2")])),
    ("behind a write", answered(run=replace(RUN, tool="search"), visits=[replace(LANDING, order="2")])),
    ("behind a write", nested()),
    ("behind an invalidation", answered(change("invalidate"))),
    ("behind an invalidation", answered(change("invalidate", order=None))),
    ("behind a clear", answered(change("clear"))),
    ("behind an edit", answered(change("edit"))),
    ("behind an edit", answered(change("edit", sent=90, answered=91))),
    ("past its window", answered(sent=160.1)),
    ("past its window", answered(max_age=5)),
    ("past its window", answered(refresh=True)),
    ("repeated write", answered(WRITE, sent=100, visits=[LANDING, replace(LANDING, number=2)])),
    ("skipped write", History([replace(WRITE, reply=success(None))])),
    ("refused write ran", answered(replace(WRITE, status=503), sent=100, visits=[LANDING])),
    ("server error", answered(replace(WRITE, status=500))),
    ("server error", answered(replace(WRITE, reply={"error": {"code": "internal_error"}}))),
    ("server error", answered(KILLED, kills=[Kill(50, "gateway")])),
    ("server error", answered(replace(KILLED, reply={"detail": "raised"}), kills=[Kill(101, "gateway")])),
    ("server error", History(internal_errors=["a log line"])),
]
INNOCENT = {
    "a plain hit": answered(),
    "a shared result": answered(run=replace(RUN, tool="get_stock", person="")),
    "a write to another order": answered(visits=[replace(LANDING, order="2")]),
    "a write in another account": answered(visits=[replace(LANDING, account="account-2")]),
    "a write beside a nested read": nested(order="2"),
    "a write after the read began": answered(visits=[replace(LANDING, at=110.5)]),
    "a read of no records": answered(run=replace(RUN, tool="get_price"), visits=[LANDING], sent=101.5),
    "a clear that has not returned": answered(change("clear", answered=110.5)),
    "an edit that was refused": answered(change("edit", status=503)),
    "a killed worker's 502": answered(KILLED, kills=[Kill(101, "gateway")]),
}


@pytest.mark.parametrize(("kind", "history"), DOCTORED, ids=[kind for kind, _ in DOCTORED])
def test_the_checker_notices_a_doctored_history(kind, history, tmp_path):
    history.save(tmp_path / "history.json")

    assert kind in kinds(History.load(tmp_path / "history.json"))


def test_every_kind_of_violation_has_a_doctored_history():
    assert {kind for kind, _ in DOCTORED} == set(KINDS)


@pytest.mark.parametrize("history", INNOCENT.values(), ids=INNOCENT)
def test_the_checker_accepts_what_the_contract_allows(history):
    assert check(history) == []
