"""Backtests and advice, on histories that are written out here or made from a seed."""

import itertools
import json
from collections import Counter

import pytest

from tests.benchmarks.replay import Trace
from tests.support.environments import ROOT
from tests.support.made_traces import folds, history_of, made_trace, scored_advice, undeclared_agent
from toolstash.advice.advise import advise
from toolstash.advice.backtest import backtest, snapshot_of
from toolstash.advice.history import History, PastCall
from toolstash.advice.proposals import applied
from toolstash.definitions.checks import check, warnings
from toolstash.definitions.scope import Scope

SHARED_TRACES = ROOT.parent / "shared/traces"
TTL = {"ttl": 60}


def tool(*parameters, **settings):
    schema = {"type": "object", "properties": {name: {} for name in parameters}}
    return {"parameters": schema, "http": {"method": "POST", "url": "http://127.0.0.1/"}, **settings}


def read(*parameters, **settings):
    return tool(*parameters, **({} if "reuse" in settings else {"read_only": True}), **settings)


def write(*parameters, **settings):
    return tool(*parameters, read_only=False, **settings)


class Past:
    """A history in the making, with a second between calls."""

    def __init__(self, **tools):
        self.document, self.calls, self.now = {"agent": "shop", "tools": tools}, [], 1e9

    def add(self, name, result=None, arguments=None, *, account="acme", person="ann", after=1, **facts):
        self.now += after
        is_write = self.document["tools"].get(name, {}).get("read_only") is False
        facts = {"input": json.dumps(arguments), "arguments": arguments or {}, "wrote": is_write} | facts
        scope = Scope("production", account, person)
        result = None if result is None else str(result)
        self.calls.append(PastCall(str(len(self.calls)), name, scope, self.now, result=result, **facts))
        return self.calls[-1]

    def across(self, name, arguments, *, times, changes, of=None, **facts):
        """So many repeats of `get`, each with that write between."""
        for _ in range(times):
            version, reading = len(self.calls), of or {"id": f"A{len(self.calls)}"}
            self.add("get", version, reading)
            self.add(name, None, arguments(reading["id"]) if callable(arguments) else arguments, **facts)
            self.add("get", version + changes, reading)

    def backtest(self, **settings):
        total = backtest(snapshot_of(self.document | settings), History(self.calls)).total
        return total.reads, total.hits, total.wrong, total.unknown

    def advice(self, **settings):
        advice = advise(snapshot_of(self.document | settings), History(self.calls))
        assert advice.backtest.total.wrong == 0
        return advice


def reaches(advice, name, arguments, read_name="get", **scope):
    """Whether, under the advice, this write drops ann's result for the ID `Z`."""
    past = Past(**advice.definition["tools"])
    past.add(read_name, 1, {"id": "Z"})
    past.add(name, None, arguments, **scope)
    past.add(read_name, 1, {"id": "Z"})
    return past.backtest(accounts=advice.definition.get("accounts", "shared"))[1] == 0


def test_a_hit_is_unknown_where_the_history_cant_say():
    past = Past(get=read("id", reuse=TTL))
    run = past.add("get", "a")
    past.add("get", reused=run.id, input=None)
    past.add("get", failed=True, inconclusive=True, uncacheable=True)
    past.add("get", "a")
    past.add("get", failed=True, denied=True, uncacheable=True)
    assert past.backtest() == (5, 4, 1, 2)


def test_a_write_during_the_recorded_run_excuses_a_difference():
    past = Past(get=read(reuse=TTL), put=write())
    past.add("get", "a")
    past.add("get", "b", duration_ms=2000)
    past.add("put")
    assert past.backtest() == (2, 1, 0, 1)


@pytest.mark.parametrize(("facts", "seconds"), [({"duration_ms": 5000}, 5), ({"unsettled": True}, 42)])
def test_nothing_is_stored_while_a_write_may_be_in_flight(facts, seconds):
    past = Past(get=read(reuse=TTL), put=write())
    past.add("put", **facts)
    for after in (seconds - 2, 1, 1.5, 1):
        past.add("get", "a", after=after)
    assert past.backtest() == (4, 1, 0, 0)


def test_a_tool_that_is_gone_still_changed_what_it_changed():
    past = Past(get=read(reuse=TTL, reads=["orders"]))
    past.add("get", "a")
    past.add("gone", wrote=True)
    past.add("get", "b")
    assert past.backtest() == (2, 0, 0, 0)


def test_a_past_call_survives_its_page_and_a_newer_releases_members():
    past = Past()
    call = past.add("outer", "a", {"id": "1"}, nested=(past.add("inner", refresh=True, max_age=0),))
    sent = json.loads(json.dumps(call.as_json()))
    assert PastCall.from_json(sent | {"novel": 1}).as_json() == call.as_json()
    assert sent["nested"][0]["max_age"] == 0


@pytest.mark.parametrize(
    ("results", "why"),
    [("aaa", "Too little history"), ("abcdefgh", "differed every time"), ("aaaab", "no write")],
)
def test_it_says_why_it_proposes_no_reuse(results, why):
    past = Past(get=read())
    for result in results:
        past.add("get", result)
    advice = past.advice()
    assert (advice.proposals, advice.definition) == ([], past.document)
    assert [(note.tool, why in note.message) for note in advice.notes] == [("get", True)]


def test_short_of_time_it_weighs_the_most_repeated_read_and_says_so_of_the_rest():
    past = Past(seldom=read(), often=read())
    for name in ["seldom"] * 4 + ["often"] * 5:
        past.add(name, "a")
    advice = advise(snapshot_of(past.document), History(past.calls), iter([True, False]).__next__)
    assert [proposal.tool for proposal in advice.proposals] == ["often"]
    assert [(note.tool, "no time" in note.message) for note in advice.notes] == [("seldom", True)]


def test_an_empty_history_is_too_little():
    assert "Too little history" in Past(get=read()).advice().notes[0].message


@pytest.mark.parametrize(("gap", "ttl"), [(1, 60), (150, 300), (3000, 3600)])
def test_the_ttl_follows_how_long_results_held(gap, ttl):
    past = Past(get=read())
    for number in range(3):
        past.add("get", "a", {"id": number})
        past.add("get", "a", {"id": number}, after=gap)
    assert past.advice().definition["tools"]["get"]["reuse"] == {"ttl": ttl, "verify": 0.02}


def test_a_result_that_changes_by_itself_gets_a_shorter_ttl_or_loses_its_reuse():
    past = Past(get=read(reuse={"ttl": 3600}))
    past.add("get", "a")
    past.add("get", "b", after=100)
    stopped = past.advice()
    assert stopped.definition["tools"]["get"] == read()
    assert stopped.contradictions[0].calls == ["1"]
    for _ in range(20):
        past.add("get", "b")
    assert past.advice().definition["tools"]["get"]["reuse"]["ttl"] == 30


def test_shadow_ends_once_the_history_speaks_for_it():
    past = Past(get=tool(read_only=True, reuse={"ttl": 600, "mode": "shadow", "share": "account"}))
    for _ in range(3):
        past.add("get", "a")
    assert past.advice().proposals == []
    past.add("get", "a", person="bob")
    assert past.advice().definition["tools"]["get"]["reuse"] == {
        "ttl": 600,
        "share": "account",
        "verify": 0.02,
    }


@pytest.mark.parametrize(
    ("times", "facts", "is_reached"), [(2, {}, True), (3, {}, False), (9, {"failed": True}, True)]
)
def test_a_write_reaches_a_read_until_three_have_succeeded_and_done_no_harm(times, facts, is_reached):
    past = Past(get=read("id"), mail=write("text"), never_called=write())
    for _ in range(4):
        past.add("get", "a", {"id": "quiet"})
    past.across("mail", {"text": "hello"}, times=times, changes=False, **facts)
    advice = past.advice()
    assert reaches(advice, "mail", {"text": "x"}) == is_reached
    assert reaches(advice, "never_called", {}, person="bob")
    assert warnings(check(advice.definition)) == []


def test_writes_to_other_records_say_nothing_of_a_write_to_this_one():
    past = Past(get=read("id"), put=write("id"))
    past.across("put", {"id": "other"}, times=30, changes=False)
    advice = past.advice()
    assert [reaches(advice, "put", {"id": each}) for each in ("z", "Y", ["Y", "Z"], None)] == [1, 0, 1, 1]


def test_an_argument_is_matched_by_its_values_and_a_write_that_did_nothing_doesnt_clear_it():
    past = Past(get=read("id"), put=write("order_number"))
    past.across("put", lambda order: {"order_number": order}, times=1, changes=True)
    past.across("put", lambda order: {"order_number": order}, times=9, changes=False)
    past.across("put", {"order_number": "other"}, times=6, changes=False)
    advice = past.advice()
    assert [reaches(advice, "put", {"order_number": each}, person="bob") for each in "ZY"] == [True, False]


def test_a_write_may_reach_only_its_own_person():
    past = Past(get=read("id"), put=write())
    past.across("put", {}, times=4, changes=True)
    past.across("put", {}, times=4, changes=False, person="bob")
    advice = past.advice()
    assert [reaches(advice, "put", {}, person=person) for person in ("ann", "bob")] == [True, False]


def test_without_arguments_nothing_is_narrowed():
    past = Past(get=read("id"), put=write("id"))
    past.across("put", {"id": "other"}, times=9, changes=False)
    for _ in range(2):
        past.add("get", "a")
    for call in past.calls:
        call.arguments = None
    advice = past.advice()
    assert reaches(advice, "put", {"id": "Y"})
    assert "lacks the arguments" in advice.notes[-1].message


def test_a_read_that_reported_changes_reach_stays_undeclared():
    past = Past(get=read("id"), put=write("id"))
    past.across("put", {"id": "other"}, times=9, changes=False)
    past.add("get", "a")
    past.add("get", "b", reported="1")
    past.add("get", "b", reported="1")
    assert past.advice().definition["tools"]["get"].keys() & {"reads", "reuse"} == {"reuse"}


def test_accounts_are_separated_only_by_writes_that_matter_in_their_own():
    past = Past(get=read("id"), put=write("id"))
    same = {"arguments": lambda order: {"id": order}}
    past.across("put", **same, times=5, changes=False, account="other")
    past.across("put", {"id": "other"}, times=3, changes=False)
    assert "accounts" not in past.advice().definition
    past.across("put", **same, times=3, changes=True)
    assert past.advice().definition["accounts"] == "separate"
    past.across("put", **same, times=6, changes=True, account="other")
    assert "accounts" not in past.advice().definition
    advice = past.advice(accounts="separate")
    assert (advice.definition["accounts"], len(advice.contradictions)) == ("shared", 1)
    assert advice.proposals[-1].needs == ["accounts"]


def test_a_missing_record_is_named_in_the_writes_own_arguments():
    past = Past(get=read("id", reuse=TTL, reads=["order:{id}"]), note=write("order", writes=["notes"]))
    past.across("note", lambda order: {"order": order}, times=2, changes=True)
    advice = past.advice()
    assert [(each.tool, each.records) for each in advice.contradictions] == [("note", ["order:{order}"])]
    assert advice.definition["tools"]["note"]["writes"] == ["notes", "order:{order}"]
    assert advice.definition["tools"]["get"] == past.document["tools"]["get"]


@pytest.mark.parametrize(("reads", "writes"), [([], None), (None, []), ([], []), (["a:{id}"], ["b"])])
def test_a_change_that_got_past_any_declaration_is_mended(reads, writes):
    past = Past(get=read("id", reuse=TTL, reads=reads), put=write(writes=writes))
    past.across("put", {}, times=2, changes=True)
    advice = past.advice()
    assert (advice.before.total.wrong, len(advice.contradictions)) == (2, 1)
    assert reaches(advice, "put", {})


def test_what_a_write_reads_is_not_proposed_as_what_it_writes():
    past = Past(get=read("id", reuse=TTL, reads=["order:{id}"]), put=write(reads=["stock"], writes=[]))
    past.across("put", {}, times=5, changes=False)
    assert past.advice().definition["tools"]["put"]["writes"] == []


def test_many_reads_fit_in_a_calls_records():
    reads, others = [f"get{n}" for n in range(40)], [f"put{n}" for n in range(6)]
    past = Past(**{name: read("id", name) for name in reads}, put=write("id"), **{n: write() for n in others})
    for number, name in enumerate(reads):
        # Each read has its own set of writes that were seen harmless, so no two behave alike.
        harmless = [other for bit, other in enumerate(others) if number >> bit & 1]
        for _ in range(4):
            past.add(name, "a", {"id": "A"})
            for each in ["put", *harmless]:
                past.add(each, None, {"id": "B"})
            past.add(name, "a", {"id": "A"})
    advice = past.advice()
    assert max(len(each.get("writes", ())) for each in advice.definition["tools"].values()) <= 25
    assert all(reaches(advice, "put", {"id": "Z"}, name) for name in reads)
    assert not any(reaches(advice, "put", {"id": "Y"}, name) for name in reads)
    assert all(reaches(advice, "put0", {}, name) for name in reads[::2])


@pytest.mark.parametrize("seed", range(100, 104))
def test_advice_holds_on_calls_that_it_hasnt_seen(seed):
    score = scored_advice(*next(folds(made_trace(seed, has_parts=False))))
    assert score["wrong"] == 0
    assert score["hits"] > 1.5 * score["undeclared"]


def test_each_proposal_is_safe_with_those_that_it_needs_and_advice_once_taken_is_final():
    trace = made_trace(7, calls_per_run=150)
    agent, history = undeclared_agent(trace), history_of(trace)
    agent["tools"]["get_profile"] |= {"reads": ["me"]}
    agent["tools"]["edit_profile"] |= {"writes": ["other"]}
    advice = advise(snapshot_of(agent), history)
    assert len(advice.proposals) > 3
    for proposal in advice.proposals:
        taken = [each for each in advice.proposals if each is proposal or each.id in proposal.needs]
        assert backtest(snapshot_of(applied(agent, taken)), history).total.wrong == 0
    assert advise(snapshot_of(advice.definition), history).proposals == []


@pytest.mark.skipif(not SHARED_TRACES.exists(), reason="needs ../shared/traces")
def test_each_airline_run_is_well_advised_by_the_others():
    total = sum(map(Counter, itertools.starmap(scored_advice, folds(Trace.load(SHARED_TRACES)))), Counter())
    assert (total["wrong"], total["possible"]) == (0, 74)
    assert total["hits"] >= 54


def test_a_record_for_a_tool_that_never_ran_comes_with_its_reason():
    past = Past(
        get=read("id"),
        uncalled=read("id", reads=["note:{id}"]),
        update=write("id"),
        refund=write("id", writes=["payment:{id}"]),
    )
    past.across("update", lambda id: {"id": id}, times=8, changes=True)
    past.across("update", {"id": "other"}, times=30, changes=False)

    [records] = [each for each in past.advice().proposals if each.id == "records"]

    assert {"refund", "uncalled"} <= {change.path[1] for change in records.changes}
    kept = "Not shown to be harmless, and so given a record that still reaches"
    assert records.evidence[-2:] == [f"{kept} `get`: `refund`.", f"{kept} `uncalled`: `update`."]
