"""Runs the benchmarks, prints their tables, and exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from tests.benchmarks import (
    advice,
    crowd,
    gain,
    growth,
    hits,
    local_start,
    partitions,
    prefetching,
    replay,
    scale,
    statements,
    stdio,
    tls_write,
    turns,
)
from tests.benchmarks.console import screens
from tests.benchmarks.contenders import Bench
from tests.benchmarks.features import features
from tests.benchmarks.installs import install_peers, unpack_layer
from tests.benchmarks.interfaces import interfaces
from tests.benchmarks.other_calls import other_calls
from tests.benchmarks.previews import preview_cpu, preview_sizes
from tests.benchmarks.rows import table_of
from tests.benchmarks.search import tool_search
from tests.benchmarks.wire import Wire
from tests.support.upstream import Upstream
from toolstash.local.aws import EmbeddedAws

MEASURES = {
    "gitea": gain.on_gitea,
    "prices": hits.prices_and_requests,
    "warm": hits.warm_cpu,
    "turn": turns.turn_of_hits,
    "misses": turns.turn_of_misses,
    "trips": turns.round_trips,
    "cold": hits.cold_cpu,
    "engine": hits.engine_cpu,
    "tls": tls_write.first_write_cpu,
    "partitions": partitions.at_the_throttle,
    "rule": prefetching.cost_of_a_rule,
    "crowd": crowd.identical_calls,
    "growth": growth.ten_times,
    "history": scale.long_history,
    "secrets": scale.many_secrets,
    "local": lambda _: local_start.with_long_history(),
    "stdio": stdio.warm_miss,
    "statements": statements.judging_cpu,
    "preview": preview_cpu,
    "advice": lambda _: advice.made_advice(),
    "backtest": lambda _: advice.long_history(),
}
ON_TRACE = {
    "replay": replay.airline_replay,
    "advised": advice.airline_advice,
    "airline": gain.on_airline,
}
TABLES = {"other": other_calls, "interfaces": interfaces, "console": screens}
PARTS = (*MEASURES, *ON_TRACE, "search", "shown", *TABLES, "features")


def main():
    options = _options()
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    measures = {name: measure for name, measure in MEASURES.items() if name in options.only}
    on_trace = [name for name in ON_TRACE if name in options.only]
    if options.trace:
        measures |= {name: partial(ON_TRACE[name], trace=options.trace) for name in on_trace}
    if options.queries and "search" in options.only:
        measures["search"] = partial(tool_search, folder=options.queries)
    if "shown" in options.only:
        measures["shown"] = partial(preview_sizes, documents=options.documents)
    rows = []
    with _bench() as bench:
        for name, measure in measures.items():
            print(f"Measuring: {name}", file=sys.stderr)
            rows += measure(bench)
        for name in filter(options.only.__contains__, TABLES):
            console.print(TABLES[name](bench))
        if "features" in options.only:
            console.print(features(bench, options.documents))
    if rows:
        console.print(table_of(rows))
    if on_trace and not options.trace:
        console.print('The airline trace was skipped. Give its folder: make bench ARGS="--trace DIR"')
    console.print(
        f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} CPUs, with moto."
    )
    return 0 if all(row.met for row in rows) else 1


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    files = f"the folder that holds {replay.CALLS_FILE} and {replay.RECORDS_FILE}"
    parser.add_argument("--trace", type=_trace, metavar="DIR", help=files)
    queries = "the folder that holds queries.jsonl and answers.jsonl, for the search"
    parser.add_argument("--queries", type=Path, metavar="DIR", help=queries)
    documents = "a folder of OpenAPI documents, to be previewed and imported"
    parser.add_argument("--documents", type=Path, metavar="DIR", help=documents)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    return parser.parse_args()


def _trace(path):
    try:
        return replay.Trace.load(Path(path).parent if Path(path).is_file() else Path(path))
    except (OSError, ValueError, KeyError) as error:
        raise argparse.ArgumentTypeError(f"can't read the trace: {error}") from None


@contextmanager
def _bench():
    print("Building the layer and installing the peers", file=sys.stderr)
    with TemporaryDirectory() as scratch, EmbeddedAws() as aws, Wire(aws.url) as wire, Upstream() as backend:
        yield Bench(aws.url, wire, backend, unpack_layer(Path(scratch)), install_peers())


if __name__ == "__main__":
    sys.exit(main())
