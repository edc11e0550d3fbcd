"""A short soak, and proof that its checker notices what it is meant to."""

import base64
import subprocess
import sys
import zlib
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from tests.soak import plan
from tests.soak.arguments import VOLATILE
from tests.soak.checker import KINDS, check
from tests.soak.figures import figures, shortfalls
from tests.soak.history import Exchange, History, Kill, Leak, Visit
from tests.soak.leaks import leaks_in, planted
from tests.soak.mix import Mix
from tests.soak.plants import PLANTS
from tests.soak.store import text_of


def soak(*arguments):
    """In a process of its own, since it takes over moto and the clock."""
    command = [sys.executable, "-m", "tests.soak", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_no_promise_breaks_while_workers_die_and_the_store_misbehaves(tmp_path):
    # Between them, these two seeds have every kind of step, both settings of `accounts`, and skew.
    report = soak("--calls", 500, "--round", 250, "--seed", 43, "--histories", tmp_path)

    assert "Violations: none" in report


def test_the_checker_finds_each_planted_fault():
    *found, verdict = soak("--plant").splitlines()

    assert [line.partition(":")[0] for line in found] == list(PLANTS)
    assert verdict == "Missed: none"


def test_a_seed_fixes_the_plan():
    first, again, other = (list(plan.steps(seed, 500, Mix())) for seed in (1, 1, 2))

    assert first == again != other


def test_a_run_in_which_nothing_happened_falls_short():
    lacking = "\n".join(shortfalls(figures(answered())))

    assert all(what in lacking for what in ("kills: 0", "`invalidated` in Misses: 0", "reply dropped`"))


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_a_planted_secret_is_found_in_base64_and_in_a_compressed_attribute(before):
    secret = (before + planted("key")).encode()
    item = {"value": {"B": base64.b64encode(b"j" + zlib.compress(secret * 9)).decode()}}

    assert leaks_in("a reply", base64.b64encode(secret).decode())
    assert leaks_in("an item", text_of(item))


SCOPE = {"account": "account-1", "person": "user-1", "order": "1"}
RUN = Visit(0, 100, "read", "get_order", **SCOPE, token="first", key="production/account-1//old/api_key")
LANDING = Visit(1, 101, "write", "update_order", **SCOPE, token="write-1")
WRITE = Exchange("write", "update_order", **SCOPE, token="write-1", sent=100.5, answered=102, status=200)
KILLED = replace(
    WRITE, status=502, reply={"detail": "The gateway function's process ended before it replied."}
)
ERASED_KEY = replace(WRITE, keyed=True, status=409, reply={"detail": "Its call has since been erased."})
RATE = replace(RUN, tool="get_rate")
MANUAL = replace(RUN, tool="get_manual", person="")
GRANTED = Exchange("connect", "drive", **SCOPE, token="old", sent=80, answered=81, status=200)
CONNECTED = replace(RUN, tool="get_by_connection", key=GRANTED.key)
NOW = {"statement": VOLATILE}
LOGIN = Visit(0, 90, "login", "log_in", "account-1", "", "", token="refresh-1")


def success(result, **cache):
    report = dict.fromkeys(("status", "reason", "not_stored")) | cache
    return {"id": "", "status": "succeeded", "result": result, "cache": report}


WITHHELD = success(None) | {"withheld": True}


def answered(*others, run=RUN, visits=(), kills=(), **changes):
    """A history in which a read at 110 s is answered by a run at 100 s."""
    read = Exchange("read", run.tool, **SCOPE, sent=110, answered=111, status=200, reply=success(asdict(run)))
    return History([replace(read, **changes), *others], [run, *visits], list(kills))


def change(action, **changes):
    return replace(
        Exchange(action, "get_order", **SCOPE, token="new", sent=101, answered=102, status=200), **changes
    )


def nested(**changes):
    stock, profile = replace(RUN, tool="get_stock", person=""), replace(RUN, number=2, tool="get_profile")
    reply = success([asdict(stock), asdict(profile)])
    return answered(run=stock, visits=[replace(LANDING, **changes), profile], tool="summarize", reply=reply)


def in_context(*others, outdated=False, **changes):
    entries = [{"tool": "get_order", "outdated": outdated, "visits": [0]}]
    return answered(*others, action="context", reply={"entries": entries}, **changes)


def refunded(*decisions):
    """Each decision is its action and the status that it got."""
    asked = replace(WRITE, tool="refund", status=202)
    decided = [replace(asked, action=action, status=status) for action, status in decisions]
    return History([asked, *decided], [replace(LANDING, number=0, tool="refund")])


def in_turn(read_at, order):
    run = replace(RUN, at=read_at)
    calls = {
        "read": change("read", token=None, sent=99, reply=success(asdict(run))),
        "write": replace(WRITE, sent=99, reply=success(asdict(LANDING))),
    }
    return History([replace(calls[action], turn="turn-1") for action in order], [run, LANDING])


def two_runs(second_at=100.1, **first_cache):
    runs = [
        replace(RUN, number=number, at=at, tool="get_report", call=f"call-{number}")
        for number, at in enumerate([100, second_at])
    ]
    replies = [
        success(asdict(run), **cache) | {"id": run.call}
        for run, cache in zip(runs, [first_cache, {}], strict=True)
    ]
    call = change("read", tool="get_report", token=None, sent=99.9, answered=second_at + 0.3)
    return History([replace(call, reply=reply) for reply in replies], runs)


def logins(first_is_used):
    use = replace(RUN, number=1, login=0 if first_is_used else None)
    return History(visits=[LOGIN, use, replace(LOGIN, number=2, at=105)])


def previewed(**changes):
    shown = asdict(MANUAL) | {"padding": "ab…(2400 chars)"} | changes
    return answered(run=MANUAL, reply=success(shown) | {"preview": True})


def read_on(run=MANUAL, visits=(), notice=None, **changes):
    """At 120 s, in the result of the read at 110 s."""
    reply = success(asdict(run)) | {"notice": notice}
    reading = replace(change("read_on", about="", sent=120, answered=121, reply=reply), **changes)
    return answered(reading, run=MANUAL, visits=visits)


def found(*tools, query="get_terms", **changes):
    listed = [{"name": name, "read_only": True} for name in tools]
    return History([change("find", tool=query, reply=success({"tools": listed}), **changes)])


def noted(sent, received):
    return answered(run=replace(RUN, extra={"note": received}), extra={"note": sent})


def fetched_ahead(shows="key", **changes):
    parcel = replace(RUN, number=1, tool="get_parcel", **changes)
    return answered(run=replace(RUN, tool="list_orders"), visits=[parcel], shows=shows)


def limited(*moments):
    runs = [replace(RUN, number=number, at=at, tool="get_quota") for number, at in enumerate(moments)]
    return answered(run=runs[0], visits=runs[1:])


DOCTORED = [
    ("another scope", answered(environment="staging")),
    ("another scope", read_on(person="user-2")),
    ("altered result", previewed(order="2")),
    ("altered result", read_on(run=replace(MANUAL, number=1), visits=[replace(MANUAL, number=1)])),
    ("altered result", answered(reply=success(asdict(RUN) | {"revision": 0.0}))),
    ("altered arguments", noted({"a": 2.0}, {"a": 2})),
    ("altered arguments", noted({"b": 1, "a": 1}, {"a": 1, "b": 1})),
    ("altered arguments", noted({"a": None}, {})),
    ("altered arguments", noted({"a": "e\u0308"}, {"a": "\u00eb"})),
    ("unasked call", fetched_ahead(person="user-2")),
    ("unasked call", fetched_ahead(shows="narrow key")),
    ("unasked call", History(visits=[LANDING])),
    ("behind a write", read_on(visits=[replace(LANDING, at=115)])),
    ("behind a secret change", answered(change("disconnect", tool="drive"), run=CONNECTED)),
    ("behind a secret change", answered(change("connect", tool="drive"), run=CONNECTED)),
    ("erased data served", answered(GRANTED, change("erase", sent=90, answered=91), run=CONNECTED)),
    ("past its window", answered(run=replace(RUN, tool="query", extra=NOW), extra=NOW)),
    ("checked and different", answered(reply=success(asdict(RUN), check="different"))),
    ("past its limit", limited(*range(100, 107))),
    ("let through", answered(shows="expired token")),
    ("let through", answered(run=RATE, tool="search", shows="narrow key")),
    ("let through", History([replace(WRITE, through="call_read_tool")])),
    ("let through", History([change("invalidate", shows="forged signature")])),
    ("let through", History([change("connect", shows="another's code")])),
    ("wrong tools found", found("get_terms", "get_price", shows="narrow key")),
    ("wrong tools found", found("get_terms", "query")),
    ("wrong tools found", found("get_order", "get_terms")),
    ("wrong tools found", found("log_in", query="log_in")),
    ("another's secret", answered(run=replace(CONNECTED, person="user-2"), person="user-2")),
    ("spent refresh token", History(visits=[replace(LOGIN, action="renewal")] * 2)),
    ("server error", History([change("connect", status=409)])),
    ("another scope", answered(person="user-2")),
    ("another scope", answered(account="account-2")),
    ("another scope", answered(run=replace(RUN, tool="get_stock", account="account-2", person=""))),
    ("another scope", answered(action="recall", person="user-2")),
    ("another scope", in_context(person="user-2", outdated=True)),
    ("altered result", answered(order="2")),
    ("altered result", answered(reply=success(None))),
    ("altered result", answered(reply=WITHHELD)),
    ("altered result", answered(reply=success(asdict(RUN) | {"padding": "cut"}))),
    ("altered result", answered(reply=success(dict(sorted(asdict(RUN).items()))))),
    ("behind a write", answered(visits=[replace(LANDING, person="user-2")])),
    ("behind a write", answered(visits=[replace(LANDING, account="account-2")])),
    ("behind a write", answered(visits=[replace(LANDING, tool="update_anything", order="2")])),
    ("behind a write", answered(run=replace(RUN, tool="search"), visits=[replace(LANDING, order="2")])),
    ("behind a write", answered(run=RATE, visits=[LANDING], reply=success(asdict(RATE), status="stale"))),
    ("behind a write", nested()),
    ("behind a write", in_context(visits=[LANDING])),
    ("behind an invalidation", answered(change("invalidate"))),
    ("behind an invalidation", answered(change("invalidate", order=None))),
    ("behind a clear", answered(change("clear"))),
    ("behind an edit", answered(change("edit"))),
    ("behind an edit", answered(change("edit", sent=90, answered=91))),
    ("behind a secret change", answered(change("secret", tool="api_key", person=None))),
    ("past its window", answered(sent=400.1)),
    ("past its window", replace(answered(sent=402.1), skew=2)),
    ("past its window", answered(max_age=5)),
    ("past its window", answered(refresh=True)),
    ("past its window", answered(run=RATE)),
    ("past its window", answered(run=RATE, sent=161.1, reply=success(asdict(RATE), status="stale"))),
    ("erased data served", answered(change("erase"))),
    ("erased data served", in_context(change("erase", person=None), outdated=True)),
    ("erased data kept", History([change("erase")], [RUN], remains={"log#": [0]})),
    ("repeated write", answered(WRITE, sent=100, visits=[LANDING, replace(LANDING, number=2)])),
    ("repeated write", History([WRITE, WRITE, change("erase", sent=100)], [LANDING, LANDING])),
    ("server error", History([ERASED_KEY])),
    ("skipped write", History([replace(WRITE, reply=success(None))])),
    ("refused write ran", answered(replace(WRITE, status=503), sent=100, visits=[LANDING])),
    ("ran unapproved", refunded()),
    ("ran unapproved", refunded(("approve", 503))),
    ("ran unapproved", refunded(("approve", 502), ("deny", 200))),
    ("decided twice", refunded(("approve", 200), ("approve", 202))),
    ("out of turn", in_turn(100, ["write", "read"])),
    ("out of turn", in_turn(101.5, ["read", "write"])),
    ("stampede", two_runs()),
    *(
        (f"secret in {place}", History(leaks=[Leak(place, "")]))
        for place in ("a reply", "an item", "the log")
    ),
    ("another's secret", answered(run=replace(RUN, key="production/account-2//old/api_key"))),
    ("spent refresh token", logins(first_is_used=True)),
    ("server error", answered(replace(WRITE, status=500))),
    ("server error", answered(replace(WRITE, reply={"error": {"code": "internal_error"}}))),
    ("server error", answered(KILLED, kills=[Kill(50, "gateway")])),
    ("server error", answered(replace(KILLED, reply={"detail": "raised"}), kills=[Kill(101, "gateway")])),
    ("server error", refunded(("approve", 409))),
    ("server error", refunded(("approve", 404))),
    ("server error", History(internal_errors=["a log line"])),
]
INNOCENT = {
    "a plain hit": answered(),
    "a retry that an erasure has closed": History([ERASED_KEY, change("erase")]),
    "a preview": previewed(),
    "a reading of the same result": read_on(),
    "a reading that says it is overtaken": read_on(visits=[replace(LANDING, at=115)], notice="overtaken"),
    "a note as it was sent": noted({"a": 2.0}, {"a": 2.0}),
    "a fetch that a rule asks for": fetched_ahead(),
    "a run in the next window": limited(*range(100, 106), 3701),
    "a search": found("get_terms", "get_price"),
    "a write that call_read_tool refused": History([replace(WRITE, through="call_read_tool", status=422)]),
    "a code that a second one has voided": History([change("connect", status=422), change("connect")]),
    "a write in another environment": answered(visits=[replace(LANDING, environment="staging")]),
    "a shared result": answered(run=replace(RUN, tool="get_stock", person="")),
    "a write to another order": answered(visits=[replace(LANDING, order="2")]),
    "a write in a separate account": replace(
        answered(visits=[replace(LANDING, account="account-2")]), accounts="separate"
    ),
    "a write beside a nested read": nested(order="2"),
    "a write after the read began": answered(visits=[replace(LANDING, at=110.5)]),
    "a read of no records": answered(run=replace(RUN, tool="get_terms"), visits=[LANDING]),
    "a clear that has not returned": answered(change("clear", answered=110.5)),
    "an edit that was refused": answered(change("edit", status=503)),
    "another account's secret": answered(change("secret", tool="api_key", account="account-2", person=None)),
    "another person's erasure": answered(change("erase", person="user-2")),
    "a window closed by a slow clock": replace(answered(sent=401.9), skew=2),
    "a stale result that says so": answered(run=RATE, reply=success(asdict(RATE), status="stale")),
    "an entry that says it is outdated": in_context(visits=[LANDING], outdated=True),
    "a second approval that was refused": refunded(("approve", 200), ("approve", 409)),
    "a write whose result is withheld": History([replace(WRITE, reply=WITHHELD)], [RUN, LANDING]),
    "a turn in its order": in_turn(100, ["read", "write"]),
    "a second run where the store failed the first": two_runs(not_stored="store_unavailable"),
    "a second run where the first outlasted its lease": two_runs(second_at=109),
    "a login whose reply was lost": logins(first_is_used=False),
    "a killed worker's 502": answered(KILLED, kills=[Kill(101, "gateway")]),
}


@pytest.mark.parametrize(("kind", "history"), DOCTORED, ids=[kind for kind, _ in DOCTORED])
def test_the_checker_notices_a_doctored_history(kind, history, tmp_path):
    history.save(tmp_path / "history.json")

    assert kind in {violation.kind for violation in check(History.load(tmp_path / "history.json"))}


def test_every_kind_of_violation_has_a_doctored_history():
    assert {kind for kind, _ in DOCTORED} == set(KINDS)


def with_its_visits_asked_for(history):
    """Where the history has no read or no write, one that is still waiting has caused those visits."""
    unasked = {"read", "write"} - {each.action for each in history.exchanges}
    fields = ("action", "tool", "account", "person", "order", "token", "environment")
    waiting = [
        replace(WRITE, status=202, **{name: getattr(visit, name) for name in fields})
        for visit in history.visits
        if visit.action in unasked
    ]
    return replace(history, exchanges=history.exchanges + waiting)


@pytest.mark.parametrize("history", INNOCENT.values(), ids=INNOCENT)
def test_the_checker_accepts_what_the_contract_allows(history):
    assert check(with_its_visits_asked_for(history)) == []
