"""Traces in the form of the recorded one, made from a seed: a backend with a few kinds of record.

Each has what makes advice hard: writes that fail in silence, rare writes, arguments that go by other names,
records that several people share, and writes that name a part of a record and not the record.
"""

import json
import random

from tests.benchmarks.replay import Airline, Trace, most_right_hits
from toolstash.advice.advise import advise
from toolstash.advice.backtest import backtest, snapshot_of
from toolstash.advice.history import History, PastCall
from toolstash.definitions.scope import Scope

_KINDS = ("order", "ticket", "invoice", "device", "project", "course")


def made_trace(seed, calls_per_run=400, runs=4, kinds=3, people=12, has_parts=True):
    chance = random.Random(seed)
    things = chance.sample(_KINDS, kinds)
    reads, writes = {"get_profile": ["profile:${scope:person}"], "search": []}, {"send_mail": []}
    writes["edit_profile"] = ["profile:${scope:person}"]
    arguments = {"get_profile": None, "edit_profile": None, "search": "words", "send_mail": "text"}
    for kind in things:
        reads |= {f"get_{kind}": [f"{kind}:{{{kind}_id}}"], f"list_{kind}s": [f"{kind}s:${{scope:person}}"]}
        arguments |= {f"get_{kind}": f"{kind}_id", f"list_{kind}s": None, f"add_{kind}": "text"}
        writes[f"add_{kind}"] = [f"{kind}s:${{scope:person}}"]
        for verb in ("edit", "close", "annotate"):
            # A part's ID is its record's, and one more letter.
            name = "part" if verb == "annotate" and has_parts else chance.choice([f"{kind}_id", "id"])
            extras = [f"{kind}s:${{scope:person}}", "profile:${scope:person}"]
            writes[f"{verb}_{kind}"] = [
                f"{kind}:{{{name}:.8}}",
                *(e for e in extras if chance.random() < 0.3),
            ]
            arguments[f"{verb}_{kind}"] = name
    weights = {tool: chance.choice([4, 8, 16]) for tool in reads}
    weights |= {tool: chance.choice([0.1, 1, 2]) for tool in writes}
    fails = {tool: chance.choice([0, 0, 0.4]) for tool in writes}

    def call(run, person):
        [tool] = chance.choices(list(weights), list(weights.values()))
        name, kind = arguments[tool], tool.rpartition("_")[2]
        owner = person if chance.random() < 0.85 else chance.randrange(people)
        thing = f"{kind[:3]}{owner:04}{chance.randrange(2)}"
        value = {"words": f"w{chance.randrange(3)}", "text": f"t{chance.random()}", "part": f"{thing}x"}
        return {
            "run": f"run-{run}",
            "person": f"user-{person}",
            "tool": tool,
            "arguments": {name: value.get(name, thing)} if name else {},
            "writes": tool in writes,
            "error": chance.random() < fails.get(tool, 0),
        }

    calls = []
    for run in range(runs):
        # Three conversations go on at a time.
        talking = [chance.randrange(people) for _ in range(3)]
        for _ in range(calls_per_run):
            if chance.random() < 0.04:
                talking[chance.randrange(3)] = chance.randrange(people)
            calls.append(call(run, chance.choice(talking)))
    return Trace(calls, reads | writes)


def undeclared_tools(trace, tool):
    """With reuse off and no records. `tool(name, arguments, **settings)` gives one's definition."""
    arguments, writes = {}, {}
    for call in trace.calls:
        arguments.setdefault(call["tool"], {}).update({name: {} for name in call["arguments"]})
        writes[call["tool"]] = call["writes"]
    return {name: tool(name, arguments[name], read_only=not writes[name]) for name in arguments}


def undeclared_agent(trace):
    def tool(name, arguments, **settings):
        http = {"method": "POST", "url": f"http://127.0.0.1/{name}"}
        return {"parameters": {"type": "object", "properties": arguments}, "http": http, **settings}

    return {"agent": "traced", "tools": undeclared_tools(trace, tool)}


def past_calls(trace):
    """What a gateway with reuse off would record, at ten calls a second."""
    backend = Airline(trace)
    for number, call in enumerate(trace.calls):
        yield PastCall(
            id=f"{number:028x}",
            tool=call["tool"],
            scope=Scope("production", call["run"], call["person"]),
            began=1e9 + number / 10,
            duration_ms=20,
            arguments=call["arguments"],
            input=json.dumps(call["arguments"], sort_keys=True),
            result=json.dumps(backend.run(call)["versions"]),
            wrote=call["writes"],
            uncacheable=call["writes"],
        )


def history_of(trace):
    return History(past_calls(trace))


def scored_advice(recorded, unseen):
    """What advice from one trace gives on another, by a backtest; and what reuse with no records would."""
    agent = undeclared_agent(Trace(recorded.calls + unseen.calls, recorded.records))
    advice, history = advise(snapshot_of(agent), history_of(recorded)), history_of(unseen)
    total = backtest(snapshot_of(advice.definition), history).total
    reusing = {
        name: tool | {"reuse": {"ttl": 3600}} for name, tool in agent["tools"].items() if tool["read_only"]
    }
    undeclared = backtest(snapshot_of(agent | {"tools": agent["tools"] | reusing}), history).total.hits
    return {
        "hits": total.hits,
        "wrong": total.wrong,
        "undeclared": undeclared,
        "possible": most_right_hits(unseen),
    }


def folds(trace):
    """For each run, the other runs and that one."""
    for run in dict.fromkeys(call["run"] for call in trace.calls):
        yield tuple(
            Trace([call for call in trace.calls if (call["run"] == run) == is_held_out], trace.records)
            for is_held_out in (False, True)
        )
