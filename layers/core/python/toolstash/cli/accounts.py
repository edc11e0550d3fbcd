"""toolstash connect, connections and disconnect."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import find_agent
from toolstash.cli.options import Account, AgentName, AsJson, Environment, Person
from toolstash.cli.output import CliError, Styled, complain, note, print_json, print_table, say

if TYPE_CHECKING:
    from toolstash.client import Client, Connection

UpstreamName = Annotated[str, typer.Argument(metavar="UPSTREAM", help="An upstream that has `oauth`.")]
_STATES = {
    "connected": Styled("connected", "green"),
    "expired": Styled("expired", "yellow"),
    "not_connected": Styled("not connected", "dim"),
}


def connect(
    upstream: UpstreamName,
    code: Annotated[
        str | None, typer.Option("--code", metavar="CODE", help="Only confirm a link that you have finished.")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
    agent_name: AgentName = None,
    environment: Environment = None,
    account: Account = None,
    person: Person = None,
) -> None:
    """Connect an account to an upstream.

    It opens the provider's page in a browser, and asks for the code that is shown afterwards.

    \b
    Examples:
      toolstash connect gitea
      toolstash connect tracker --person user-1 --no-open
    """
    import webbrowser

    client = _client(agent_name, environment, account, person)
    if code:
        connection = client.confirm_connection(upstream, code)
    else:
        url = client.connect(upstream)
        note("Open this link, and agree. It is good for ten minutes.")
        say(url)
        if not no_open:
            webbrowser.open(url)
        connection = _confirm_typed_code(client, upstream)
    say(f"Connected {upstream}.")
    if connection.expires_at:
        note(f"The provider gave no refresh token, so this ends {phrases.relative(connection.expires_at)}.")


def connections(
    agent_name: AgentName = None,
    environment: Environment = None,
    account: Account = None,
    person: Person = None,
    as_json: AsJson = False,
) -> None:
    """List one person's connected accounts.

    \b
    Example:
      toolstash connections --person user-1
    """
    found = _client(agent_name, environment, account, person).connections()
    if as_json:
        print_json([vars(each) for each in found])
    elif not found:
        note("No upstream of this agent has `oauth`.")
    else:
        rows = ((each.upstream, _STATES[each.state], each.per, " ".join(each.scopes)) for each in found)
        print_table(["Upstream", "State", "Per", "Scopes"], rows)


def disconnect(
    upstream: UpstreamName,
    agent_name: AgentName = None,
    environment: Environment = None,
    account: Account = None,
    person: Person = None,
) -> None:
    """Disconnect an account, and drop its results.

    \b
    Example:
      toolstash disconnect gitea --person user-1
    """
    was_revoked = _client(agent_name, environment, account, person).disconnect(upstream)
    say(f"Disconnected {upstream}.")
    if not was_revoked:
        note("No token was revoked at the provider. The person can withdraw their consent there.")


def _client(agent: str | None, environment: str | None, account: str | None, person: str | None) -> "Client":
    return find_agent(agent).client().bind(environment=environment, account=account, person=person)


def _confirm_typed_code(client: "Client", upstream: str) -> "Connection":
    """A mistyped code is asked for again, until the gateway allows no more tries."""
    from toolstash.client import ToolstashError

    while True:
        sys.stdout.flush()
        print("Code: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:
            raise CliError("No code was given. When you have it, run the same command with `--code CODE`.")
        try:
            return client.confirm_connection(upstream, line.strip())
        except ToolstashError as error:
            if error.status != 422:
                raise
            complain("That is not the code that was shown.")
