"""Runs a soak and checks it. Exits with 1 if a promise was broken, or if too little happened."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from tests.soak.checker import KINDS, check
from tests.soak.figures import report, shortfalls
from tests.soak.history import History
from tests.soak.proxy import PLANTS
from tests.soak.run import soak

_SHOWN = 5


def main():
    options = _options()
    if options.check:
        history = History.load(options.check)
    else:
        print(f"Making {options.calls:,} calls with seed {options.seed}.", flush=True)
        began = time.monotonic()
        history = soak(options.calls, options.seed, seconds=options.seconds, plant=options.plant)
        options.history.parent.mkdir(parents=True, exist_ok=True)
        history.save(options.history)
        print(f"It took {time.monotonic() - began:.0f} s. The history is in {options.history}.")
    violations, too_few = check(history), shortfalls(history, options.calls)
    counts = Counter(violation.kind for violation in violations)
    print(report(history))
    print("Violations:", ", ".join(f"{kind} {counts[kind]}" for kind in KINDS))
    for violation in violations[:_SHOWN]:
        print(violation.kind, *violation.evidence, sep="\n  ")
    for shortfall in too_few:
        print(f"Too few {shortfall}")
    return 1 if violations or too_few else 0


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000, help="tool calls to make (%(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the plan and the faults (%(default)s)")
    parser.add_argument("--seconds", type=float, default=900, help="start no call after this (%(default)s)")
    parser.add_argument("--plant", choices=PLANTS, help="break the store, to see the checker notice")
    parser.add_argument(
        "--history", type=Path, default=Path("build/soak.json"), help="where to save it (%(default)s)"
    )
    parser.add_argument("--check", type=Path, metavar="HISTORY", help="check a saved history; run nothing")
    return parser.parse_args()


sys.exit(main())
