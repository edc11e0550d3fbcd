"""Recorded tool calls, replayed against a model of a backend that keeps its changes.

Each run of the trace is an account. Each record has a version, which a successful write raises. A read's
right answer is its records' current versions. Nothing expires.
"""

import json
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from tests.benchmarks.contenders import TTL_SECONDS
from tests.benchmarks.rows import Row

CALLS_FILE, RECORDS_FILE = "airline.jsonl", "airline-records.json"
LEAST_HITS = 70


class Score(NamedTuple):
    # Reads that didn't reach the backend, whether right or wrong.
    hits: int
    wrong: int


@dataclass
class Trace:
    calls: list
    # By tool, the templates of the records that it reads or writes.
    records: dict

    @classmethod
    def load(cls, folder):
        calls = map(json.loads, (folder / CALLS_FILE).read_bytes().splitlines())
        return cls(
            [call for call in calls if not call["local"]], json.loads((folder / RECORDS_FILE).read_bytes())
        )


def halves(trace):
    """The calls of every other customer, and those of the rest."""
    people = sorted({call["person"] for call in trace.calls})
    return [
        Trace([call for call in trace.calls if call["person"] in half], trace.records)
        for half in (people[::2], people[1::2])
    ]


class Airline:
    def __init__(self, trace):
        self._records = trace.records
        self._versions = Counter()
        self.runs = 0

    def right_answer(self, call):
        versions = [self._versions[record] for record in self._records_of(call)]
        return {name: call[name] for name in ("run", "person", "tool", "arguments")} | {"versions": versions}

    def run(self, call):
        self.runs += 1
        if call["writes"] and not call["error"]:
            self._versions.update(self._records_of(call))
        return self.right_answer(call)

    def _records_of(self, call):
        templates = (each.replace("${scope:person}", call["person"]) for each in self._records[call["tool"]])
        return [(call["run"], template.format_map(call["arguments"])) for template in templates]


def score(trace, answer):
    """`answer(call, airline)` is the cache under test."""
    airline, hits, wrong = Airline(trace), 0, 0
    for call in trace.calls:
        runs = airline.runs
        result = answer(call, airline)
        hits += airline.runs == runs and not call["writes"]
        wrong += result != airline.right_answer(call) or (call["writes"] and airline.runs != runs + 1)
    return Score(hits, wrong)


def most_right_hits(trace):
    """Those of a per-person cache that knows when its answer has gone out of date."""
    given = []

    def answer(call, airline):
        right = airline.right_answer(call)
        given.append(right if right in given and not call["writes"] else airline.run(call))
        return given[-1]

    return score(trace, answer).hits


def airline_replay(bench, trace):
    scores = [replay_through(bench, trace, each) for each in bench.contenders(declared_tools(bench, trace))]
    reads = sum(not call["writes"] for call in trace.calls)
    wrong = [each.wrong for each in scores]
    right = [each.hits - each.wrong for each in scores]
    yield Row(f"Airline replay, {reads} reads: wrong answers", [*map(str, wrong)], "0", wrong[0] == 0)
    yield Row(
        f"  right hits, of {most_right_hits(trace)} possible",
        [*map(str, right)],
        f"at least {LEAST_HITS}",
        right[0] >= LEAST_HITS,
    )


def declared_settings(trace):
    reuse = {"ttl": TTL_SECONDS}
    writes = {call["tool"]: call["writes"] for call in trace.calls}
    return {
        name: {"writes": records} if writes[name] else {"reads": records, "reuse": reuse}
        for name, records in trace.records.items()
        if name in writes
    }


def declared_tools(bench, trace):
    tools = {}
    for name, settings in declared_settings(trace).items():
        arguments = {each: {} for call in trace.calls if call["tool"] == name for each in call["arguments"]}
        tools[name] = bench.tool(name, arguments, **settings)
    return tools


def replay_through(bench, trace, contender):
    def answer(call, airline):
        bench.backend.on(f"/{call['tool']}", lambda request: airline.run(call | _as_received(request)))
        event = contender.call(call["tool"], call["arguments"], call["run"], call["person"])
        return instance.invoke(event).json["result"]

    with contender.start() as instance:
        return score(trace, answer)


def _as_received(request):
    arguments = request.json if request.body else {}
    return {"run": request.headers["Account"], "person": request.headers["Person"], "arguments": arguments}
