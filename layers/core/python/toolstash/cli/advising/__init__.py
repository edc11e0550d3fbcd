"""toolstash backtest and advise. They fetch the whole history, and do their work on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli import checking, phrases
from toolstash.cli.advising import printing
from toolstash.cli.connection import RemoteAgent, connect, find_agent
from toolstash.cli.options import DEFAULT_FILE, FAILED, AgentName, AsJson
from toolstash.cli.output import note, print_json, progress
from toolstash.definitions.jsontext import JsonObject

if TYPE_CHECKING:
    from toolstash.advice.history import History
    from toolstash.definitions.files import AgentFile
    from toolstash.rules.snapshots import Snapshot

_File = Annotated[
    Path | None, typer.Argument(metavar="FILE", help="An agent file. By default, the applied definition.")
]
_Hours = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=24 * 366, help="How far back to look. By default, all.")
]


def backtest(
    path: _File = None,
    hours: _Hours = None,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 1 on a wrong answer.")] = False,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Replay the history against a definition, and count its hits and wrong answers.

    No tool runs, and nothing is changed. Reuse in shadow counts as on.

    \b
    Examples:
      toolstash backtest
      toolstash backtest agent.yaml --hours 24 --exit-code
    """
    from toolstash.advice import backtest as replay

    agent, snapshot = _subject(checking.load(path)[0] if path else None, agent_name)
    history = _fetch_history(agent, hours)
    with progress(f"Replaying {phrases.count(len(history.calls), 'call')}"):
        found: JsonObject = {**replay.backtest(snapshot, history).as_json(), "covered": history.coverage()}
    if as_json:
        print_json(found)
    else:
        printing.print_backtest(agent.name, found)
    if exit_code and found["total"]["wrong"]:
        raise typer.Exit(FAILED)


def advise(
    path: _File = None,
    write: Annotated[bool, typer.Option("--write", help="Put the advice in FILE, or in agent.yaml.")] = False,
    hours: _Hours = None,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Propose reuse, records and prefetch rules from the history, with the evidence for each.

    It learns best from calls made with reuse off or in shadow. Advice is evidence and not proof, and nothing
    is applied: --write only edits the file.

    \b
    Examples:
      toolstash advise
      toolstash advise --write
      toolstash advise support.yaml --json
    """
    from toolstash.advice import advise as adviser
    from toolstash.cli.advising.writing import write_advice

    file = checking.load(path or DEFAULT_FILE)[0] if path or write else None
    agent, snapshot = _subject(file, agent_name)
    history = _fetch_history(agent, hours)
    with progress(f"Weighing {phrases.count(len(history.calls), 'call')}"):
        advice = adviser.advise(snapshot, history)
    found = advice.as_json() | {"covered": history.coverage()}
    if as_json:
        print_json(found)
    else:
        printing.print_advice(agent.name, found)
    named = f" {path}" if path else ""
    if file and write and advice.proposals:
        write_advice(file, advice)
        note(f"Wrote {file.path}. Review it, and run `toolstash apply{named}`. `dev` applies it by itself.")
    elif advice.proposals and not as_json:
        note(f"To put this in your file, run `toolstash advise{named} --write`.")


def _subject(file: "AgentFile | None", agent_name: str | None) -> tuple[RemoteAgent, "Snapshot"]:
    """The agent whose history counts, and the definition to hold against it."""
    from toolstash.advice.backtest import snapshot_of

    if file is None:
        agent = find_agent(agent_name)
        return agent, snapshot_of(agent.ask("GET"))
    return RemoteAgent(connect(), file.document["agent"]), snapshot_of(file.document)


def _fetch_history(agent: RemoteAgent, hours: int | None) -> "History":
    from toolstash.advice.history import History, PastCall
    from toolstash.rules.times import iso

    calls: list[PastCall] = []
    cursor = None
    while True:
        so_far = f": {len(calls):,} calls, back to {phrases.moment(iso(calls[-1].began))}" if calls else ""
        with progress(f"Reading the history{so_far}"):
            page = agent.ask("GET", "traces", hours=hours, cursor=cursor, results="true")
        calls += map(PastCall.from_json, page["items"])
        if (cursor := page["cursor"]) is None:
            return History(calls)
