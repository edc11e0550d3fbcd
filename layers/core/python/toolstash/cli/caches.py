"""toolstash caches and clear."""

from typing import Annotated

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import find_agent
from toolstash.cli.options import FAILED, Account, AgentName, AsJson, Environment, Person, group
from toolstash.cli.output import CliError, Column, Styled, note, print_json, print_table, say

app = group(
    "caches",
    """List named caches, and view their values.

    \b
    Examples:
      toolstash caches
      toolstash caches value order_status --person user-1
    """,
)


@app.command("list")
def list_caches(agent_name: AgentName = None, as_json: AsJson = False) -> None:
    """List the caches.

    \b
    Example:
      toolstash caches list --json
    """
    agent = find_agent(agent_name)
    items = agent.items("caches")
    if as_json:
        print_json({"items": items})
    elif items:
        rows = (
            [
                cache["name"],
                Styled(cache["id"], "dim"),
                phrases.span(cache["ttl"]),
                ("Credential: " if cache["credential"] else "") + cache["description"],
            ]
            for cache in items
        )
        print_table(["Name", "ID", Column("TTL", is_number=True), Column("Description", wraps=True)], rows)
    else:
        note(f"{agent.name} has no named caches. Declare them under `caches` in its file.")


@app.command()
def value(
    name: Annotated[str, typer.Argument(metavar="CACHE", help="The cache's name.")],
    reveal: Annotated[bool, typer.Option("--reveal", help="Show it even if it is a credential.")] = False,
    agent_name: AgentName = None,
    environment: Environment = None,
    account: Account = None,
    person: Person = None,
    as_json: AsJson = False,
) -> None:
    """Show a cache's latest value in a scope.

    It never fills the cache. Exits with 1 if the cache is empty.

    \b
    Example:
      toolstash caches value shop_jwt --environment staging --reveal
    """
    agent = find_agent(agent_name)
    reply = agent.ask("GET", "caches", name, "value", environment=environment, account=account, person=person)
    is_masked = reply["credential"] and not reveal and not reply["empty"]
    if as_json:
        print_json(reply | {"value": None, "hidden": True} if is_masked else reply)
    elif reply["empty"]:
        note(f"{name} is empty in this scope.")
    else:
        if is_masked:
            note(f"{name} holds a credential. Add --reveal to show it.")
        else:
            print_json(reply["value"])
        note(
            f"Stored {phrases.relative(reply['stored_at'])}, expires {phrases.relative(reply['expires_at'])}."
        )
    if reply["empty"]:
        raise typer.Exit(FAILED)


def clear(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A tool, or with --cache a named cache.")],
    is_cache: Annotated[bool, typer.Option("--cache", help="NAME is a named cache.")] = False,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Drop a tool's or a cache's stored results.

    It reaches every scope, and leaves the settings alone.

    \b
    Examples:
      toolstash clear get_order
      toolstash clear --cache shop_jwt
    """
    from toolstash.client import ToolstashError

    agent, kind = find_agent(agent_name), "cache" if is_cache else "tool"
    try:
        agent.ask("POST", f"{kind}s", name, "clear")
    except ToolstashError as error:
        if error.status == 404 and name in (cache["name"] for cache in agent.items("caches")):
            raise CliError(f"{name} is a cache, not a tool. Run `toolstash clear --cache {name}`.") from None
        raise
    if as_json:
        print_json({"cleared": name, "kind": kind})
    else:
        say(f"Cleared the {kind} {name}.")
