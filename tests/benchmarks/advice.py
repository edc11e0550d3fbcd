"""How good advice is on calls that it hasn't seen, and what it costs on a long history."""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.contenders import AGENT, Toolstash
from tests.benchmarks.replay import most_right_hits, replay_through
from tests.benchmarks.rows import Row, compared
from tests.support.made_traces import (
    folds,
    made_trace,
    past_calls,
    scored_advice,
    undeclared_agent,
    undeclared_tools,
)
from toolstash.advice.advise import advise
from toolstash.advice.backtest import snapshot_of
from toolstash.advice.history import History, PastCall
from toolstash.cli.advising.writing import write_advice
from toolstash.definitions.files import read_agent_file
from toolstash.definitions.scope import Scope
from toolstash.definitions.yamltext import dump_yaml

LEAST_HITS = 50
# The learner was shaped on the seeds below 100, and never on these.
SEEDS = range(1000, 1020)
LONG_HISTORY, MOST_SECONDS, MOST_MEGABYTES = 100_000, 30, 500
# What `toolstash backtest` and `toolstash advise` do with their pages, in a process that does nothing else.
_WORK = """
import json, resource, sys, time
from toolstash.advice.advise import advise
from toolstash.advice.backtest import backtest, snapshot_of
from toolstash.advice.history import History, PastCall
document, *pages = sys.argv[1:]
history = History(PastCall.from_json(each) for page in pages for each in json.load(open(page)))
advice = advise(snapshot_of(json.loads(document)), history)
total = backtest(snapshot_of(advice.definition), history).total
kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "darwin" else 1)
print(json.dumps([time.process_time(), kilobytes / 1024, total.hits, total.wrong]))
"""


def airline_advice(bench, trace):
    """Each run is replayed through a gateway that has taken the advice of the other three."""
    hits = wrong = 0
    for recorded, unseen in folds(trace):
        tools = undeclared_tools(trace, bench.tool)
        gateway = Toolstash(bench, tools)
        replay_through(bench, recorded, gateway)
        with gateway.start_admin() as admin:
            advice = advise(
                snapshot_of({"agent": AGENT, "tools": tools}), History(past_calls_of(gateway, admin))
            )
            admin.invoke(gateway.admin_event("PUT", "", advice.definition))
        score = replay_through(bench, unseen, gateway)
        hits, wrong = hits + score.hits - score.wrong, wrong + score.wrong
    yield Row("Airline runs, each advised by the others: wrong answers", [str(wrong)], "0", wrong == 0)
    possible = f"  right hits, of {most_right_hits(trace)} possible"
    yield Row(possible, [str(hits)], f"at least {LEAST_HITS}", hits >= LEAST_HITS)


def past_calls_of(gateway, admin, query=""):
    page = admin.invoke(gateway.admin_event("GET", f"/traces?results=true{query}")).json
    yield from map(PastCall.from_json, page["items"])
    if page["cursor"]:
        yield from past_calls_of(gateway, admin, f"&cursor={page['cursor']}")


def made_advice():
    for has_parts, title in ((False, "arguments name each record"), (True, "some writes name only a part")):
        total = Counter()
        for seed in SEEDS:
            total.update(scored_advice(*next(folds(made_trace(seed, has_parts=has_parts)))))
        wrong, share = total["wrong"], f"{(total['hits'] - total['wrong']) / total['possible']:.0%}"
        yield Row(
            f"Made traces, {title}: wrong answers",
            [str(wrong)],
            "" if has_parts else "0",
            has_parts or not wrong,
        )
        yield Row(f"  right hits, of {total['possible']:,} possible", [share])
        yield Row(
            "  the same, with reuse on and no records", [f"{total['undeclared'] / total['possible']:.0%}"]
        )


def long_history():
    trace = made_trace(SEEDS[0], calls_per_run=LONG_HISTORY // 4, kinds=4, people=200)
    calls = [call.as_json() for call in past_calls(trace)]
    with TemporaryDirectory() as folder:
        pages = {
            Path(folder, str(start)): calls[start : start + 5000] for start in range(0, len(calls), 5000)
        }
        for path, page in pages.items():
            path.write_text(json.dumps(page))
        command = [sys.executable, "-c", _WORK, json.dumps(undeclared_agent(trace)), *pages]
        seconds, megabytes, hits, wrong = json.loads(subprocess.check_output(command))
    assert (hits > LONG_HISTORY / 10, wrong) == (True, 0)
    yield compared(
        f"CPU of advising on {len(calls):,} calls, and a backtest", [seconds], "{:.1f} s", MOST_SECONDS
    )
    yield compared("  memory", [megabytes], "{:.0f} MB", MOST_MEGABYTES)
    for count in (100, 500):
        yield Row(f"CPU of writing advice for {count} tools", [f"{_seconds_to_write_advice(count):.2f} s"])


def _seconds_to_write_advice(count):
    """Each tool leaves shadow and gains `verify`, which is two edits."""
    names, scope = [f"get_{number}" for number in range(count)], Scope("production", "acme", "ann")
    tools = {
        name: {"http": {"url": f"http://127.0.0.1/{name}"}, "reuse": {"mode": "shadow"}} for name in names
    }
    history = History(
        PastCall(f"{name}-{second}", name, scope, second, arguments={}, input="same", result="same")
        for second in range(5)
        for name in names
    )
    with TemporaryDirectory() as folder:
        path = Path(folder, "agent.yaml")
        path.write_text(dump_yaml({"agent": AGENT, "tools": tools}))
        file = read_agent_file(path)
        advice = advise(snapshot_of(file.document), history)
        assert len(advice.proposals) == count
        began = time.process_time()
        write_advice(file, advice)
        return time.process_time() - began
