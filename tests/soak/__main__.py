"""Runs a soak and checks it. Exits with 1 if a promise was broken, or if too little happened."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from tests.soak.checker import KINDS, check
from tests.soak.figures import added, figures, report, shortfalls
from tests.soak.history import History
from tests.soak.plants import PLANTS
from tests.soak.run import Round, stage

_SHOWN = 3
# A planted fault gets short rounds until it is found, but no more than these.
_PLANT_ROUNDS = 20


def main():
    options = _options()
    if options.plant is not None:
        return _try_plants(options.plant or PLANTS)
    histories = ((path, History.load(path)) for path in options.check) if options.check else _soak(options)
    counts, kinds = {}, Counter()
    for path, history in histories:
        violations, own = check(history), figures(history)
        print(f"{path}: {own['Calls'].total():,} calls, {len(violations)} violations", flush=True)
        for violation in violations[:_SHOWN]:
            print(violation.kind, *violation.evidence, sep="\n  ", flush=True)
        counts = added(counts, own)
        kinds.update(violation.kind for violation in violations)
    print(report(counts))
    print("Violations:", ", ".join(f"{kind} {kinds[kind]}" for kind in KINDS if kinds[kind]) or "none")
    too_few = shortfalls(counts)
    for shortfall in too_few:
        print(f"Too few {shortfall}")
    return 1 if kinds or too_few else 0


def _soak(options):
    options.histories.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.seconds
    with stage() as ready:
        for seed, made in enumerate(range(0, options.calls, options.round), options.seed):
            history = ready.soak(Round.of_seed(seed, min(options.round, options.calls - made)))
            history.save(path := options.histories / f"seed-{seed}.json")
            yield path, history
            if time.monotonic() > deadline:
                return


def _try_plants(names):
    missed = []
    with stage() as ready:
        for name in names:
            plant, calls, found = PLANTS[name], 0, 0
            for seed in range(1, _PLANT_ROUNDS + 1):
                history = ready.soak(Round.of_plant(seed, name))
                calls += figures(history)["Calls"].total()
                if found := sum(violation.kind == plant.kind for violation in check(history)):
                    break
            print(f"{name}: `{plant.kind}` {found} times in {calls} calls", flush=True)
            missed += [] if found else [name]
    print("Missed:", ", ".join(missed) or "none")
    return 1 if missed else 0


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    add = parser.add_argument
    add("--calls", type=int, default=10_000, help="tool calls to make (%(default)s)")
    add("--round", type=int, default=10_000, help="calls on one table, with one seed (%(default)s)")
    add("--seed", type=int, default=1, help="of the first round's plan and faults (%(default)s)")
    add("--seconds", type=float, default=float("inf"), help="start no round after this")
    add("--histories", type=Path, default=Path("build/soak"), help="where to save them (%(default)s)")
    add("--check", type=Path, nargs="+", metavar="HISTORY", help="check and add up saved rounds; run nothing")
    add("--plant", nargs="*", choices=PLANTS, metavar="FAULT", help="see the checker find these, or each")
    return parser.parse_args()


sys.exit(main())
