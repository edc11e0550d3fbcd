"""What an agent gains: the same conversations with no cache, behind each peer, and behind toolstash."""

from collections import Counter
from functools import partial
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.contenders import FastMcp, Powertools
from tests.benchmarks.gain.airline import AirlineSupport
from tests.benchmarks.gain.models import API_SECONDS, Model, behind_peer, behind_toolstash
from tests.benchmarks.gain.setting_up import deploy, import_api, take_advice
from tests.benchmarks.gain.triage import Triage
from tests.benchmarks.replay import halves
from tests.benchmarks.rows import Row, compared
from tests.benchmarks.turns import MILLISECOND_DOLLARS, REQUEST_DOLLARS, STORE_WAIT_MS
from tests.support.gitea import running_gitea
from tests.support.upstream import Upstream
from toolstash.definitions.models import Tool
from toolstash.definitions.tool_formats import described
from toolstash.protocol.model_text import result_text

LEAST_READY, LEAST_READY_ADVISED, MOST_LOAD, MOST_WAIT = 0.5, 0.4, 1.3, 0.6
EARLIER_SEEDS, SEEDS = range(100, 108), range(8)
# Of a million. A wake-up doesn't pass the HTTP API.
_WAKE_UP_DOLLARS = 0.20


def on_airline(bench, trace):
    """Each half of the customers gets what was advised from the other."""
    with TemporaryDirectory() as scratch, Upstream() as server:
        task, advised = AirlineSupport(trace, server), Counter()
        everyone, (one, other) = task.conversations(trace), map(task.conversations, halves(trace))
        for number, (earlier, unseen) in enumerate([(one, other), (other, one)]):
            imported, tally = _advised(bench, task, Path(scratch, str(number)), earlier, unseen)
            advised.update(tally)
        direct, *peers = _others(bench, task, imported, everyone)
        declared = _declared(bench, task, Path(scratch), imported, everyone)
    yield from _rows("Airline, by import and advice", direct, [advised, *peers], LEAST_READY_ADVISED)
    yield from _rows("Airline, with declared rules", direct, [declared], LEAST_READY, MOST_LOAD, MOST_WAIT)


def on_gitea(bench):
    with TemporaryDirectory() as scratch, running_gitea(Path(scratch)) as gitea, Upstream() as server:
        task = Triage(gitea, server)
        earlier, unseen = task.conversations(EARLIER_SEEDS), task.conversations(SEEDS)
        imported, advised = _advised(bench, task, Path(scratch, "agent"), earlier, unseen)
        direct, *peers = _others(bench, task, imported, unseen)
        declared = _declared(bench, task, Path(scratch), imported, unseen)
    yield from _rows("Gitea, by import and advice", direct, [advised, *peers])
    every, picked = (
        len(result_text(_listed(imported, names))) for names in (imported["tools"], task.queries)
    )
    read = direct["read_chars"] + direct["turns"] * (every - picked)
    measure = f"  characters read over all turns, if the others listed all {len(imported['tools'])} tools"
    yield compared(measure, [advised["read_chars"], read, read], "{:,}")
    yield from _rows("Gitea, with declared rules", direct, [declared])


def _advised(bench, task, folder, earlier, unseen):
    imported = import_api(task, folder)
    gateway = deploy(bench, task, folder, imported)
    with behind_toolstash(task, gateway) as model:
        model.play(earlier)
    take_advice(gateway, folder)
    return imported, _measured(bench, task, partial(behind_toolstash, task, gateway), unseen)


def _declared(bench, task, folder, imported, conversations):
    tools = {name: imported["tools"][name] | more for name, more in task.declarations().items()}
    for_models = imported["for_models"] | {"always": list(task.queries)}
    gateway = deploy(
        bench, task, folder, imported | {"tools": imported["tools"] | tools, "for_models": for_models}
    )
    return _measured(bench, task, partial(behind_toolstash, task, gateway), conversations)


def _others(bench, task, imported, conversations):
    """No cache and the peers. Their model's list has only the tools that it will call."""
    tools = task.tools_for_peers()
    listed = _listed(imported, tools)
    starts = (partial(behind_peer, task, listed, peer(bench, tools)) for peer in (Powertools, FastMcp))
    direct = Model(task, listed).play(conversations)
    return direct, *(_measured(bench, task, start, conversations) for start in starts)


def _listed(imported, names):
    return [described(name, Tool.read(imported["tools"][name]), "anthropic") for name in names]


def _measured(bench, task, start, conversations):
    """Billing slows the store, so the first quarter is played again for the price, in other accounts."""
    with start() as model:
        model.play([task.warm_up])
        tally = model.play(conversations)
    quarter = [
        each._replace(account=f"{each.account}-billed") for each in conversations[: len(conversations) // 4]
    ]
    with start(on_wire=True) as model:
        model.play([task.warm_up])
        with bench.wire.watching() as traffic:
            billed = model.play(quarter)
    waits = (
        len(traffic.requests) * STORE_WAIT_MS
        + (billed["runs"] + billed["worker_rounds"]) * API_SECONDS * 1000
    )
    tally["billed_calls"] = billed["calls"]
    tally["dollars"] = (
        traffic.total.dollars_per_million
        + billed["requests"] * REQUEST_DOLLARS
        + billed["wake_ups"] * _WAKE_UP_DOLLARS
        + (billed["cpu_ms"] + waits) * MILLISECOND_DOLLARS
    )
    return tally


def _rows(title, direct, tallies, least_ready=None, most_load=None, most_wait=None):
    ours, reads = tallies[0], direct["reads"]
    counts = f"{reads} reads and {direct['writes']} writes"
    yield Row(
        f"{title}, {counts}: wrong answers", [str(each["wrong"]) for each in tallies], "0", not ours["wrong"]
    )
    yield Row(
        "  reads that were ready and right",
        [f"{each['ready']} ({each['ready'] / reads:.0%})" for each in tallies],
        f"at least {least_ready:.0%}" if least_ready else "",
        ours["ready"] / reads >= (least_ready or 0),
    )
    loads = [(each["upstream"] - each["writes"]) / reads for each in tallies]
    yield compared("  upstream requests a read", loads, "{:.2f}", most_load)
    yield _beside("  waiting for reads", direct, tallies, _wait_for_reads, "{:.1f} s")
    shares = [_wait_for_reads(each) / _wait_for_reads(direct) for each in tallies]
    yield compared("    as a share of no cache's", shares, "{:.2f}", most_wait)
    yield _beside("  waiting for all calls", direct, tallies, _wait_for_all, "{:.1f} s")
    yield _beside("    with no time added to the API's", direct, tallies, itemgetter("seconds"), "{:.1f} s")
    for measure, name in (
        ("the model's turns", "turns"),
        ("characters of results", "result_chars"),
        ("characters read over all turns", "read_chars"),
    ):
        yield _beside(f"  {measure}", direct, tallies, itemgetter(name), "{:,}")
    prices = [each["dollars"] / each["billed_calls"] for each in tallies]
    yield compared("  list price of a million calls", prices, "${:.2f}")


def _beside(measure, direct, tallies, figure, form):
    return compared(f"{measure} (no cache: {form.format(figure(direct))})", [*map(figure, tallies)], form)


def _wait_for_reads(tally):
    return tally["read_seconds"] + tally["read_runs"] * API_SECONDS + tally["late_seconds"]


def _wait_for_all(tally):
    return tally["seconds"] + tally["runs"] * API_SECONDS + tally["late_seconds"]
