"""toolstash doctor."""

from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import connect
from toolstash.cli.options import FAILED, AsJson
from toolstash.cli.output import Styled, print_json, say

if TYPE_CHECKING:
    from toolstash.cli.doctor.examination import Outcome

_MARKS = {
    "passed": Styled("ok  ", "green"),
    "failed": Styled("FAIL", "bold red"),
    "skipped": Styled("skip", "yellow"),
}
_NAME_WIDTH = 22


def doctor(
    wait: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="How long to wait for a schedule that is due.")
    ] = 120,
    as_json: AsJson = False,
) -> None:
    """Try a gateway end to end, and say what to do about each failure.

    It works in a scratch agent that it then deletes. It needs an admin key, and no upstream.

    \b
    Examples:
      toolstash doctor
      toolstash doctor --wait 0 --json
    """
    from dataclasses import asdict

    from toolstash.cli.doctor.examination import examine

    connection = connect()
    if not as_json:
        say(f"Trying {connection.url}")
    outcomes = examine(connection, wait, report=(lambda _: None) if as_json else _show)
    statuses = [outcome.status for outcome in outcomes]
    if as_json:
        items = [asdict(outcome) for outcome in outcomes]
        print_json({"url": connection.url, "ok": "failed" not in statuses, "items": items})
    else:
        say(", ".join(f"{statuses.count(status)} {status}" for status in _MARKS if status in statuses))
    if "failed" in statuses:
        raise typer.Exit(FAILED)


def _show(outcome: "Outcome") -> None:
    aside = outcome.cause if outcome.status == "skipped" else phrases.span(outcome.duration_ms / 1000)
    say(_MARKS[outcome.status], f"  {outcome.name:{_NAME_WIDTH}}", Styled(aside or "", "dim"))
    if outcome.status == "failed":
        say(f"      {outcome.cause}\n      ", Styled(outcome.advice or "", "bold"))
