"""toolstash versions and rollback."""

from typing import Annotated, Any

import typer

from toolstash.cli import phrases
from toolstash.cli.changes import changes, consequences, details, headline
from toolstash.cli.connection import RemoteAgent, find_agent
from toolstash.cli.options import AgentName, AsJson
from toolstash.cli.output import CliError, Column, Styled, print_json, print_table, progress, say, warn
from toolstash.cli.plans import fetch
from toolstash.definitions.jsontext import JsonObject


def versions(
    version: Annotated[
        int | None, typer.Argument(metavar="VERSION", min=1, help="Show what going back to it would change.")
    ] = None,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """List an agent's last 20 definitions.

    \b
    Examples:
      toolstash versions
      toolstash versions 7
      toolstash versions 7 --json > version-7.json
    """
    agent = find_agent(agent_name)
    if version is not None:
        definition = agent.ask("GET", "versions", str(version))
        if as_json:
            print_json(definition)
        else:
            _print_difference(agent, version, definition)
    elif as_json:
        print_json({"items": agent.items("versions")})
    else:
        columns: list[Column | str] = ["Version", "Applied", "By", Column("Changed", wraps=True)]
        print_table(columns, map(_row, agent.items("versions")))


def rollback(
    version: Annotated[
        int | None, typer.Argument(metavar="VERSION", min=1, help="By default, the one before the current.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it deletes keys or secrets' values.")
    ] = False,
    same_people: Annotated[
        bool, typer.Option("--same-people", help="Even if it changes a sign-in's issuer or person.")
    ] = False,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Apply an earlier definition, as a new version.

    The tools that it changes start with no stored results.

    \b
    Examples:
      toolstash rollback
      toolstash rollback 7
    """
    from toolstash.client import ToolstashError
    from toolstash.client.transport import json_of

    agent = find_agent(agent_name)
    with progress(f"Rolling back {agent.name}"):
        before, body = fetch(agent), {"version": version, "force": force, "same_people": same_people}
        try:
            response = agent.connection.admin.request(
                "POST", agent.path("rollback"), json=body, headers={"If-Match": before.etag}
            )
        except ToolstashError as error:
            if error.status != 409 and "`same_people: true`" not in error.detail:
                raise
            in_flags = error.detail.replace("`force`", "--force")
            raise CliError(in_flags.replace("`same_people: true`", "--same-people")) from None
    done = json_of(response)
    made = changes(before.definition, done["definition"])
    if as_json:
        print_json({"restored": done["restored"], "changes": [change.as_object() for change in made]})
        return
    for change in made:
        say(headline(change))
    if made:
        say(f"Rolled {agent.name} back to version {done['restored']}.")
    else:
        say(f"{agent.name} matches version {done['restored']} already.")
    for consequence in consequences(before.definition, done["definition"]):
        warn(consequence)
    for change in made:
        if change.path[0] == "secrets" and len(change.path) == 2 and change.kind == "added":
            warn(f"The secret is back, but not its values: toolstash secrets set {change.path[1]}")


def _print_difference(agent: RemoteAgent, version: int, definition: JsonObject) -> None:
    current = fetch(agent).definition
    planned = changes(current, definition)
    for change in planned:
        say(headline(change))
        for line in details(change):
            say(line)
    for consequence in consequences(current, definition):
        warn(consequence)
    say(f"To make these changes: toolstash rollback {version}" if planned else f"{agent.name} matches it.")


def _row(item: dict[str, Any]) -> list[str | Styled]:
    number = Styled(f"{item['version']} (current)", "bold") if item["current"] else str(item["version"])
    more = item["changes"] - len(item["changed"])
    changed = ", ".join(item["changed"]) + (f" and {more} more" if more else "")
    restores = f"back to {item['restores']}: " if item["restores"] else ""
    applied = phrases.moment(item["applied_at"]) if item["applied_at"] else ""
    return [number, applied, item.get("applied_by") or "", restores + changed]
