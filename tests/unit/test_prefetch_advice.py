"""Learning `prefetch` rules from a history, and counting them in a backtest."""

import json
import random
from collections import Counter

import pytest

from tests.benchmarks.replay import Airline, Trace, halves
from tests.support.environments import ROOT
from tests.support.made_traces import undeclared_agent
from toolstash.advice.advise import advise
from toolstash.advice.backtest import backtest, snapshot_of
from toolstash.advice.history import History, PastCall
from toolstash.definitions.checks import check
from toolstash.definitions.jsontext import size_of
from toolstash.definitions.scope import Scope
from toolstash.rules.skeletons import skeleton_of

SHARED_TRACES = ROOT.parent / "shared/traces"
EACH = {"tool": "get_order", "arguments": "result.orders[].{order_id: id}"}


def agent(**settings):
    def tool(name, method):
        parameters = {"type": "object", "additionalProperties": True}
        http = {"method": method, "url": f"http://127.0.0.1/{name}"}
        return {"parameters": parameters, "http": http, **settings.get(name, {})}

    methods = {"list_orders": "GET", "get_order": "GET", "cancel_order": "POST"}
    return {"agent": "shop", "tools": {name: tool(name, method) for name, method in methods.items()}}


class Traffic:
    def __init__(self, pause=2):
        self.calls, self._pause = [], pause

    def call(self, person, tool, arguments=None, result=None, **more):
        number, arguments = len(self.calls), arguments or {}
        members = {
            "input": json.dumps(arguments),
            "result": json.dumps([arguments, result]),
            "result_json": json.dumps(result),
            "wrote": tool == "cancel_order",
        }
        scope = Scope("production", "acme", f"user-{person}")
        began = 1e9 + number * self._pause
        self.calls.append(
            PastCall(
                f"{number:028x}",
                tool,
                scope,
                began,
                300,
                0.5,
                arguments,
                whole_arguments=arguments,
                **members | more,
            )
        )

    def browse(self, people=6, listed=4, opened=(0, 1, 2, 3), between=lambda person: None):
        for person in range(people):
            ids = [f"order-{len(self.calls)}-{number}" for number in range(listed)]
            self.call(
                person, "list_orders", {"page": len(self.calls)}, {"orders": [{"id": each} for each in ids]}
            )
            between(person)
            for number in opened(person) if callable(opened) else opened:
                self.call(person, "get_order", {"order_id": ids[number]})
        return self

    def advice(self, document=None):
        advice = advise(snapshot_of(document or agent()), History(self.calls))
        check(advice.definition)
        return advice

    def backtest(self, document):
        return backtest(snapshot_of(document), History(self.calls)).tools["get_order"]


def rules(advice, tool="list_orders"):
    return advice.definition["tools"][tool].get("prefetch")


def test_a_rule_is_proposed_with_the_reuse_that_it_needs_and_its_load():
    advice = Traffic().browse(opened=lambda person: [person % 4, (person + 1) % 4]).advice()
    reuse, rule = advice.proposals
    assert (rules(advice), rule.needs) == ([EACH], [reuse.id])
    assert advice.definition["tools"]["get_order"]["reuse"] == {"ttl": 60, "verify": 0.02}
    assert rule.evidence == [
        "For `get_order`, 12 of 24 fetches (50%) would have been used, by 6 people or conversations.",
        "That has 12 of its 12 calls ready, and adds 12 requests to its upstream's load.",
    ]
    assert "get_order" not in [note.tool for note in advice.notes]
    assert Traffic().browse().advice(advice.definition).proposals == []


def test_the_ttl_is_long_enough_for_the_fetch_to_be_used():
    advice = Traffic(pause=50).browse().advice(agent(get_order={"reuse": {"ttl": 30}}))
    assert advice.definition["tools"]["get_order"]["reuse"]["ttl"] == 300
    assert advice.backtest.total.prefetches_used == 24


def test_only_as_much_of_a_list_is_fetched_as_is_opened():
    assert rules(Traffic().browse(listed=20, opened=(0, 1)).advice()) == [EACH | {"max": 2}]


def test_one_persons_habit_is_no_rule_but_their_conversations_are():
    traffic = Traffic()
    for _ in range(6):
        traffic.browse(people=1)
    assert traffic.advice().proposals == []
    for number, call in enumerate(traffic.calls):
        call.conversation = f"talk-{number // 5}"
    assert rules(traffic.advice()) == [EACH]


def test_a_rule_that_is_seldom_used_is_said_not_to_be_worth_it():
    advice = Traffic().browse(people=20, listed=5, opened=lambda person: [person % 5]).advice()
    assert advice.proposals == []
    assert "isn't worth its load: 20 of 100 fetches (20%)" in advice.notes[-1].message


@pytest.mark.parametrize("seed", range(10))
def test_traffic_with_no_pattern_gets_no_rule(seed):
    chance, traffic = random.Random(seed), Traffic()
    for _ in range(300):
        listed = {"total": chance.randrange(100), "orders": [{"id": chance.randrange(100)} for _ in range(5)]}
        person = chance.randrange(10)
        traffic.call(person, "list_orders", {"page": chance.randrange(100)}, listed)
        traffic.call(person, "get_order", {"order_id": chance.randrange(100)})
    assert not [each for each in traffic.advice().proposals if each.id.startswith("prefetch")]


def test_arguments_come_from_each_element_from_outside_the_list_and_from_nowhere():
    traffic = Traffic()
    for person in range(4):
        orders = [{"order no": person * 10 + each} for each in (1, 2)]
        traffic.call(person, "list_orders", {"shop": f"shop-{person}"}, [{"orders": orders}])
        for each in orders:
            traffic.call(
                person, "get_order", {"shop": f"shop-{person}", "n": each["order no"], "view": "f`ull"}
            )
    advice = traffic.advice()
    arguments = 'result[].orders[].{n: "order no", view: `"f\\`ull"`}'
    assert rules(advice) == [{"tool": "get_order", "arguments": arguments, "with": "{shop: arguments.shop}"}]
    assert advice.backtest.total.prefetches_used == 8


def test_reading_back_after_a_write_is_learnt():
    traffic = Traffic()
    for person in range(6):
        traffic.call(person, "cancel_order", {"id": f"order-{person}"})
        traffic.call(person, "get_order", {"order_id": f"order-{person}"})
    assert rules(traffic.advice(), "cancel_order") == [
        {"tool": "get_order", "arguments": "{order_id: arguments.id}"}
    ]


@pytest.mark.parametrize(("cancelled", "is_learnt"), [("order", True), ("another", False)])
def test_a_read_that_never_held_is_fetched_only_if_each_change_was_a_write_to_it(cancelled, is_learnt):
    traffic, document = Traffic(), agent()
    for tool in document["tools"].values():
        tool["parameters"] |= {"properties": {"order_id": {}}}
    for person in range(6):
        order = {"order_id": f"order-{person}"}
        traffic.call(person, "get_order", order, "before")
        traffic.call(person, "cancel_order", {"order_id": f"{cancelled}-{person}"}, order)
        traffic.call(person, "get_order", order, "after")
    assert bool(rules(traffic.advice(document), "cancel_order")) == is_learnt


def test_tools_that_most_people_search_for_are_listed_from_the_start():
    traffic = Traffic().browse(people=8, opened=lambda person: [0] * (person < 4))
    for person in range(3):
        traffic.call(person, "cancel_order")
    document = agent() | {"for_models": {"tools": "search", "always": ["list_*"]}}
    advice = traffic.advice(document)
    assert advice.definition["for_models"]["always"] == ["list_*", "get_order"]
    assert advice.proposals[-1].evidence == ["`get_order` was called by 4 of 8 people or conversations."]
    assert traffic.advice(advice.definition).proposals == traffic.advice().proposals == []


@pytest.mark.parametrize(
    "setting",
    [{"read_only": False}, {"approval": True}, {"context": "fresh"}, {"description": "Deletes an order."}],
)
def test_nothing_is_fetched_that_may_write_or_must_run_each_time(setting):
    assert Traffic().browse().advice(agent(get_order=setting)).proposals == []


def drifting(traffic):
    for number in range(6):
        traffic.call(0, "get_order", {"order_id": "drifts"}, number)
    return traffic


def test_nor_a_read_that_changes_by_itself():
    assert drifting(Traffic().browse()).advice().proposals == []


def test_a_rule_goes_with_the_reuse_of_its_target():
    document = agent(list_orders={"prefetch": [EACH]}, get_order={"reuse": {}})
    advice = drifting(Traffic().browse()).advice(document)
    assert [(each.id, each.needs) for each in advice.proposals] == [
        ("reuse:get_order", ["prefetch:list_orders"]),
        ("prefetch:list_orders", []),
    ]
    assert rules(advice) is None


def test_a_rule_that_is_not_used_is_removed():
    document = agent(list_orders={"prefetch": [EACH]}, get_order={"reuse": {}})
    [proposal] = Traffic().browse(opened=()).advice(document).proposals
    assert proposal.summary == "After `list_orders`, stop fetching `get_order` ahead"
    assert proposal.evidence == ["For `get_order`, only 0 of 24 fetches (0%) were used."]


def test_a_backtest_counts_fetches_and_claims_no_cost_for_their_first_use():
    document = agent(list_orders={"prefetch": [EACH]}, get_order={"reuse": {}})
    found = Traffic().browse(opened=(0, 0, 1)).backtest(document)
    assert (found.prefetched, found.prefetches_used, found.hits, found.unknown) == (24, 12, 18, 12)
    assert (found.saved_ms, found.saved_cost) == (18 * 300, 6 * 0.5)


def test_a_write_or_the_ttl_ends_a_fetch_in_a_backtest():
    document = agent(list_orders={"prefetch": [EACH]}, get_order={"reuse": {}})
    overtaken = Traffic()
    overtaken.browse(between=lambda person: overtaken.call(person, "cancel_order"))
    assert overtaken.backtest(document).prefetches_used == 0
    assert Traffic(pause=25).browse().backtest(document).prefetches_used == 12


def test_a_skeleton_is_small_and_has_the_short_values_nearest_the_top():
    issue = {"body": "x" * 500, "labels": ["y" * 100, "bug"], "deep": {f"key{n}": n for n in range(90)}}
    skeleton = skeleton_of({"issues": [issue | {"number": number} for number in range(1000)]})
    assert [each["number"] for each in skeleton["issues"]] == list(range(25))
    assert (skeleton["issues"][0]["labels"], "body" in skeleton["issues"][0]) == ([None, "bug"], False)
    assert size_of(skeleton) < 8_000


def airline_history(trace):
    backend, traffic = Airline(trace), Traffic()
    for call in trace.calls:
        is_json = call["result"].startswith(("{", "["))
        more = {
            "wrote": call["writes"],
            "uncacheable": call["writes"],
            "conversation": str(call["conversation"]),
        }
        traffic.call(call["person"], call["tool"], call["arguments"], **more)
        past = traffic.calls[-1]
        past.scope, past.result = past.scope._replace(account=call["run"]), str(backend.run(call)["versions"])
        past.result_json = call["result"] if is_json else None
    return History(traffic.calls)


@pytest.mark.skipif(not SHARED_TRACES.exists(), reason="needs ../shared/traces")
def test_each_half_of_the_airlines_customers_is_well_advised_by_the_other():
    trace = Trace.load(SHARED_TRACES)
    one, other = map(airline_history, halves(trace))
    total = Counter()
    for recorded, unseen in ((one, other), (other, one)):
        advice = advise(snapshot_of(undeclared_agent(trace)), recorded)
        total.update(backtest(snapshot_of(advice.definition), unseen).total.as_json())
    assert total["wrong"] == 0
    assert total["hits"] / total["reads"] >= 0.4, total
