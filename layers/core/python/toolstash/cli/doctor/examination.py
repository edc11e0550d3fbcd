"""Runs the checks in order. One whose ground has failed is skipped, so that a fault is named once."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

from toolstash.cli.connection import Connection
from toolstash.cli.doctor.checks import Checks
from toolstash.cli.doctor.probe import Fault, Probe
from toolstash.cli.output import progress


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Literal["passed", "failed", "skipped"]
    duration_ms: int = 0
    cause: str | None = None
    advice: str | None = None


def examine(connection: Connection, wait: float, report: Callable[[Outcome], None]) -> list[Outcome]:
    """`report` gets each outcome as soon as it is known."""
    outcomes: list[Outcome] = []

    def run(name: str, check: Callable[[], None], needs: Outcome | None = None) -> Outcome:
        if needs and needs.status != "passed":
            cause = needs.cause if needs.status == "skipped" else f"needs {needs.name}"
            outcomes.append(Outcome(name, "skipped", cause=cause))
        else:
            outcomes.append(_timed(name, check))
        report(outcomes[-1])
        return outcomes[-1]

    with closing(Probe(connection)) as probe:
        checks, give_up_at = Checks(probe), time.monotonic() + wait
        admin = run("admin routes", checks.admin_routes)
        run("console files", checks.console_files)
        agent = run("scratch agent", checks.scratch_agent, admin)
        try:
            key = run("agent key", checks.agent_key, agent)
            reuse = run("miss and hit", checks.miss_and_hit, key)
            write = run("write", checks.write, reuse)
            run("history", checks.history, write)
            run("value in S3", checks.value_in_s3, reuse)
            run("worker", checks.worker, key)
            run("MCP", checks.mcp, key)
            run("sign-in discovery", checks.discovery, key)
            # Last, because a secret that can't be decrypted fails every call of its agent.
            secret = run("secret", checks.secret, key)
            run("JWT", checks.jwt, secret)
        finally:
            run("agent deleted", checks.delete_agent, agent)
        for function in ("rotator", "rollup"):
            run(f"{function} schedule", partial(checks.schedule, function, give_up_at), admin)
    return outcomes


def _timed(name: str, check: Callable[[], None]) -> Outcome:
    began, fault = time.monotonic(), None
    try:
        with progress(name):
            check()
    except Fault as found:
        fault = found
    duration_ms = round((time.monotonic() - began) * 1000)
    if fault:
        return Outcome(name, "failed", duration_ms, fault.cause, fault.advice)
    return Outcome(name, "passed", duration_ms)
