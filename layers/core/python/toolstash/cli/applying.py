"""toolstash diff, apply and export."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli import checking, phrases
from toolstash.cli.changes import details, headline
from toolstash.cli.connection import RemoteAgent, connect, explaining, find_agent
from toolstash.cli.options import DEFAULT_FILE, PENDING, AgentName, AsJson, File
from toolstash.cli.output import CliError, Styled, note, print_json, progress, say, warn
from toolstash.cli.plans import Plan, Version, fetch, make_plan, mark_export, remember_applied

if TYPE_CHECKING:
    from toolstash.definitions.files import AgentFile


def diff(
    file: File = DEFAULT_FILE,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 3 if they differ.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what applying a file would change.

    \b
    Examples:
      toolstash diff
      toolstash diff support.yaml --exit-code
    """
    loaded, warnings = checking.load(file)
    agent, plan, edited = _prepare(loaded)
    if as_json:
        print_json(_report(agent, plan, edited) | {"warnings": checking.as_objects(warnings)})
    else:
        checking.print_warnings(warnings)
        _print_plan(agent, plan, edited)
    if exit_code and (plan.changes or not plan.current):
        raise typer.Exit(PENDING)


def apply(
    file: File = DEFAULT_FILE,
    force: Annotated[bool, typer.Option("--force", help="Undo edits made elsewhere.")] = False,
    keep_results: Annotated[
        bool, typer.Option("--keep-results", help="Let edited tools keep their results until they expire.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make the gateway's agent match a file.

    It stops where that would undo an edit made elsewhere, such as in the console, since the last apply from
    this machine.

    \b
    Examples:
      toolstash apply
      toolstash apply support.yaml --keep-results
    """
    loaded, warnings = checking.load(file)
    agent, plan, edited = _prepare(loaded)
    if plan.conflicts and not force:
        raise CliError(_refusal(agent, plan))
    remember_applied(agent, _put(agent, loaded, plan.current, keep_results))
    dropped = [] if keep_results else edited
    if as_json:
        print_json(_report(agent, plan, dropped) | {"warnings": checking.as_objects(warnings)})
    else:
        checking.print_warnings(warnings)
        _print_outcome(agent, plan, dropped)
    if any(sign_in.get("same_people") for sign_in in loaded.document.get("sign_in", {}).values()):
        warn("Now take `same_people` out of the file, or it will also allow the next change of issuer.")


def export(
    agent_name: AgentName = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write a new file, not stdout.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print an agent's definition as an agent file.

    Applying that file changes nothing. It holds no secret's value.

    \b
    Examples:
      toolstash export > agent.yaml
      toolstash export --agent support -o support.json
    """
    from toolstash.definitions.yamltext import dump_yaml

    agent = find_agent(agent_name)
    version = fetch(agent)
    if as_json or (output and output.suffix.lower() == ".json"):
        text = json.dumps(version.definition, indent=2) + "\n"
    else:
        text = mark_export(agent, version) + dump_yaml(version.definition)
    if output is None:
        # An agent file is UTF-8, whatever the terminal's encoding.
        typer.echo(text.encode(), nl=False)
        return
    with output.open("x", encoding="utf-8") as stream:
        stream.write(text)
    note(f"Wrote {output}")


def _prepare(file: "AgentFile") -> tuple[RemoteAgent, Plan, list[str]]:
    """The agent, the plan, and the tools whose stored results it would drop."""
    agent = RemoteAgent(connect(), file.document["agent"])
    with progress(f"Comparing with {agent.connection.url}"), checking.placing_errors_in(file):
        plan, preview = make_plan(agent, file), agent.ask("POST", "check", json=file.document)
    # Only the gateway can try the secrets' values. The file's own check gives the other warnings.
    for warning in preview["warnings"]:
        if warning["path"][::2] == ["jwts", "key"]:
            warn(f"{warning['place']}: {warning['message']}")
    return agent, plan, preview["edited"]


def _put(agent: RemoteAgent, file: "AgentFile", current: Version | None, keep_results: bool) -> Version:
    condition = {"If-Match": current.etag} if current else {"If-None-Match": "*"}
    params = {"keep_results": keep_results or None}
    overtaken = f"{agent.name} was edited just now, so nothing was applied. Try again."
    with progress(f"Applying {file.path}"), checking.placing_errors_in(file), explaining(412, overtaken):
        reply = agent.connection.admin.request(
            "PUT", agent.path(), json=file.document, params=params, headers=condition
        )
    return Version(reply.json(), reply.headers["ETag"])


def _refusal(agent: RemoteAgent, plan: Plan) -> str:
    if plan.was_applied_from_here:
        cause = f"{agent.name} was edited elsewhere since the last apply, and this file would undo that:"
    else:
        cause = f"{agent.name} exists, and wasn't applied from this machine. This file would change:"
    lines = "".join(f"  {headline(change).text}\n" for change in plan.conflicts)
    advice = "Bring the edits into the file (`toolstash export` shows them), or add --force."
    return f"{cause}\n{lines}Nothing was applied. {advice}"


def _report(agent: RemoteAgent, plan: Plan, dropped: list[str]) -> dict[str, object]:
    return {
        "agent": agent.name,
        "new": plan.current is None,
        "changes": [change.as_object() for change in plan.changes],
        "undoes": [".".join(change.path) for change in plan.conflicts],
        "drops_results_of": dropped,
    }


def _print_plan(agent: RemoteAgent, plan: Plan, edited: list[str]) -> None:
    for change in plan.changes:
        is_undoing = plan.was_applied_from_here and change in plan.conflicts
        say(headline(change), Styled("  (undoes an edit made elsewhere)" if is_undoing else "", "bold red"))
        for line in details(change):
            say(line)
    if plan.current is None:
        say(f"Applying would create {agent.name} at {agent.connection.url}.")
    elif not plan.changes:
        say(f"{agent.name} matches the file.")
    if edited:
        say(f"Applying would drop the stored results of {', '.join(edited)}.")
    if plan.conflicts:
        say("Applying would need --force.")


def _print_outcome(agent: RemoteAgent, plan: Plan, dropped: list[str]) -> None:
    for change in plan.changes:
        say(headline(change))
    if plan.current is None:
        say(f"Created {agent.name} at {agent.connection.url}.")
    elif plan.changes:
        say(
            f"Applied {phrases.count(len(plan.changes), 'change')} to {agent.name} at {agent.connection.url}."
        )
    else:
        say(f"{agent.name} is unchanged.")
    if dropped:
        say(f"Dropped the stored results of {', '.join(dropped)}.")
