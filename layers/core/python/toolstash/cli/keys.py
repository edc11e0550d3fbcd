"""toolstash keys."""

import re
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Any

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import Connection, RemoteAgent, connect, find_agent, path_of
from toolstash.cli.options import AgentName, AsJson, Environment, comma_separated, group
from toolstash.cli.output import CliError, Column, Styled, note, print_json, print_table, say, warn

app = group(
    "keys",
    """List, create and revoke keys.

    \b
    Examples:
      toolstash keys
      toolstash keys create --name backend --person '*'
    """,
)

Admin = Annotated[bool, typer.Option("--admin", help="Admin keys, which manage every agent.")]


@app.command("list")
def list_keys(admin: Admin = False, agent_name: AgentName = None, as_json: AsJson = False) -> None:
    """List an agent's keys, or the admin keys.

    \b
    Example:
      toolstash keys list --admin
    """
    connection, path = _collection(admin, agent_name)
    items = connection.ask("GET", path)["items"]
    if as_json:
        print_json({"items": items})
    elif items:
        rights = [] if admin else [Column("Scope", wraps=True), Column("Can", wraps=True)]
        print_table(
            ["ID", Column("Name", wraps=True), *rights, "Created", "Expires"],
            (_row(key, admin) for key in items),
        )
    else:
        note("There are no keys yet. Make one with `toolstash keys create`.")


@app.command()
def create(
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    account: Annotated[
        str | None, typer.Option(metavar="ID", help="Its account, or '*' for each request to name one.")
    ] = None,
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="Its person, or '*' for each request to name one.")
    ] = None,
    can: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RIGHTS",
            help="Of call, invalidate, secrets, approve, run and impersonate.  [default: call]",
        ),
    ] = None,
    tools: Annotated[
        list[str] | None, typer.Option(metavar="GLOBS", help="The only tools that it may see and call.")
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option("--expires", "--expires-at", metavar="WHEN", help="Such as 12h, 90d or 2030-01-31."),
    ] = None,
    admin: Admin = False,
    agent_name: AgentName = None,
    environment: Environment = None,
    as_json: AsJson = False,
) -> None:
    """Create a key, which is shown only this once.

    \b
    Examples:
      toolstash keys create --name backend --account '*' --person '*'
      toolstash keys create --name webhook --can invalidate,secrets
      toolstash keys create --name trial --tools 'get_*,search' --expires 30d
      toolstash keys create --name deploys --admin
    """
    scope = {"environment": environment, "account": account, "person": person}
    limits = {**scope, "can": comma_separated(can) or None, "tools": comma_separated(tools) or None}
    if admin and any(limit is not None for limit in limits.values()):
        raise CliError("An admin key can't be limited: drop --admin, or the scope, --can and --tools.")
    connection, path = _collection(admin, agent_name)
    wanted = {"name": name, "expires_at": None if expires is None else _moment(expires), **limits}
    body = {field: value for field, value in wanted.items() if value is not None}
    made = connection.ask("POST", path, body)
    if as_json:
        print_json(made)
    else:
        say(made["key"])
        kind = "admin key" if admin else f"key for {phrases.scope(made)}"
        note(f"This {kind} has the ID {made['id']}. Keep it now: it can't be shown again.")
        if not admin and person is None:
            note(
                f"All who use it are the one person `{made['person']}`, and share results and conversations. "
                "If it will serve several people, make one with --person '*', and name each in its request."
            )
        if tools:
            _warn_of_idle_globs(RemoteAgent(connection, made["agent"]), made["tools"])


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="From `toolstash keys`.")],
    admin: Admin = False,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Revoke a key, at once.

    \b
    Example:
      toolstash keys revoke ID
    """
    connection, path = _collection(admin, agent_name)
    connection.ask("DELETE", path + path_of(key_id))
    if as_json:
        print_json({"revoked": key_id})
    else:
        say(f"Revoked the key {key_id}.")


def _warn_of_idle_globs(agent: RemoteAgent, globs: list[str]) -> None:
    names = [tool["name"] for tool in agent.items("tools")]
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            warn(f"{glob} matches no tool of {agent.name} yet.")


def _moment(when: str) -> str:
    """A span from now, or a date or time. One without a zone is in this machine's."""
    try:
        if span := re.fullmatch(r"(\d+) ?(s|m|min|h|d)", when):
            unit = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}[span[2][0]]
            return (datetime.now(UTC) + timedelta(**{unit: int(span[1])})).isoformat()
        return datetime.fromisoformat(when).astimezone().isoformat()
    except (ValueError, OverflowError):
        raise CliError(
            f"--expires takes a span such as 12h or 90d, or a date or time, not {when!r}."
        ) from None


def _collection(admin: bool, agent_name: str | None) -> tuple[Connection, str]:
    if admin:
        return connect(), "/keys"
    agent = find_agent(agent_name)
    return agent.connection, agent.path("keys")


def _row(key: dict[str, Any], admin: bool) -> list[str | Styled]:
    only = f" (only {', '.join(key['tools']) or 'no tools'})" if "tools" in key else ""
    rights = [] if admin else [phrases.scope(key), ", ".join(key["can"]) + only]
    created = phrases.relative(key["created_at"])
    return [Styled(key["id"], "dim"), key["name"] or "", *rights, created, _expiry(key.get("expires_at"))]


def _expiry(expires_at: str | None) -> str | Styled:
    if expires_at is None:
        return "never"
    left = phrases.seconds_until(expires_at)
    return (
        f"in {phrases.rough_span(left)}"
        if left > 0
        else Styled(f"expired {phrases.rough_span(-left)} ago", "red")
    )
