"""toolstash call, approve and deny."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer
from jsonpointer import resolve_pointer

from toolstash.cli import phrases
from toolstash.cli.arguments import read_arguments
from toolstash.cli.connection import RemoteAgent, find_agent, ignoring
from toolstash.cli.history import identical_calls
from toolstash.cli.options import FAILED, PENDING, Account, AgentName, AsJson, Environment, Person
from toolstash.cli.output import CliError, complain, note, print_json, progress, say, warn
from toolstash.definitions import limits
from toolstash.definitions.jsontext import encode
from toolstash.protocol.model_text import content_texts

if TYPE_CHECKING:
    from toolstash.client import Client

CallId = Annotated[
    str, typer.Argument(metavar="ID", help="From `toolstash calls --status awaiting_approval`.")
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. The caller and its model are told.")]


def call(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="ARGUMENT", help="NAME=VALUE, NAME:=JSON, a JSON object, @FILE or -."),
    ] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Run it, even if a result is stored.")] = False,
    max_age: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Refuse an older result.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="If it needs approval, wait for that.")] = False,
    for_model: Annotated[bool, typer.Option("--for-model", help="Show what a model would see.")] = False,
    agent_name: AgentName = None,
    environment: Environment = None,
    account: Account = None,
    person: Person = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="The conversation.")] = None,
    as_json: AsJson = False,
) -> None:
    """Call a tool.

    The result goes to stdout, and a line about the cache to stderr. NAME=VALUE takes the type that the
    tool's schema gives NAME. Exits with 1 if the call fails, and 3 if it awaits approval.

    \b
    Examples:
      toolstash call get_order order_id=1042
      toolstash call search 'tags:=["new", "sale"]' --person user-1
      toolstash call get_order '{"order_id": "1042"}' --refresh --json
    """
    agent = find_agent(agent_name)
    client = agent.client().bind(
        environment=environment, account=account, person=person, conversation=conversation
    )
    arguments = read_arguments(words or [], cache(lambda: _parameters(agent, client, tool)))
    with progress(f"Calling {tool}"):
        made = client.call(tool, arguments, refresh=refresh, max_age=max_age, wait=0, for_model=for_model)
    reply = made.raw
    while reply["status"] == "running" or (wait and reply["status"] == "awaiting_approval"):
        with progress(f"Call {reply['id']} is {phrases.status(reply).text}"):
            reply = client.get_call(reply["id"], wait=limits.WAIT_SECONDS, for_model=for_model).raw
    if reply["status"] == "run":
        why = f"`{tool}` did not run: it is a function, and only the program that has it can run it."
        reply = client.finish_call(reply["id"], error=why).raw
    _finish(reply, as_json)


def approve(
    call_id: CallId, reason: Reason = None, agent_name: AgentName = None, as_json: AsJson = False
) -> None:
    """Approve a waiting call, and show its result.

    \b
    Example:
      toolstash calls ID      read its arguments first
      toolstash approve ID
    """
    agent = find_agent(agent_name)
    # An approver's key can read only a call that waits. Of any other, the approval will say what is wrong.
    with ignoring(403, 404):
        _warn_of_identical_calls(agent.ask("GET", "calls", call_id))
    with progress("Running the call"):
        reply = agent.ask("POST", "calls", call_id, "approve", json={"reason": reason})
    _finish(reply, as_json)


def deny(
    call_id: CallId, reason: Reason = None, agent_name: AgentName = None, as_json: AsJson = False
) -> None:
    """Deny a waiting call, so that it never runs.

    \b
    Example:
      toolstash deny ID --reason "It has shipped. Offer a return."
    """
    reply = find_agent(agent_name).ask("POST", "calls", call_id, "deny", json={"reason": reason})
    if as_json:
        print_json(reply)
    else:
        say(f"Denied the call of {reply['tool']}.")


def _warn_of_identical_calls(waiting: dict[str, Any]) -> None:
    if not waiting.get("identical"):
        return
    warn(f"An identical call in this scope is waiting or was approved:\n{identical_calls(waiting)}")
    if sys.stdin.isatty() and not typer.confirm("Run this one too?", err=True):
        raise CliError("The call was not approved, and is still waiting.")


def _parameters(agent: RemoteAgent, client: "Client", tool: str) -> dict[str, Any]:
    schema = next((item["inputSchema"] for item in client.tools() if item["name"] == tool), None)
    schema = schema or _unlisted_schema(agent, tool)
    return {name: _target(member, schema) for name, member in schema.get("properties", {}).items()}


def _target(member: Any, schema: dict[str, Any]) -> Any:
    reference = member.get("$ref", "") if isinstance(member, dict) else ""
    return resolve_pointer(schema, reference[1:], member) if reference.startswith("#/") else member


def _unlisted_schema(agent: RemoteAgent, tool: str) -> dict[str, Any]:
    """An internal tool's, which only an admin can read. Of any other, the call will say what is wrong."""
    with ignoring(403, 404):
        return agent.ask("GET", "tools", tool).get("parameters") or {}
    return {}


def _finish(reply: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(reply)
    else:
        _print_call(reply)
    if reply["status"] != "succeeded":
        raise typer.Exit(FAILED if reply["status"] in ("failed", "denied") else PENDING)


def _print_call(reply: dict[str, Any]) -> None:
    if reply["status"] == "succeeded" and not reply.get("hidden"):
        print_json(reply["result"])
    if reply.get("preview"):
        note(reply["preview"]["notice"])
    for text in content_texts(reply.get("content")):
        note(text)
    note(*phrases.summary(reply))
    if reply.get("reason") and reply["status"] != "denied":
        note(f"The person who approved it said: {reply['reason']}")
    if reply.get("dropped"):
        note(f"These can't be null or empty, and were taken as left out: {', '.join(reply['dropped'])}")
    if reply.get("error"):
        complain(phrases.failure(reply["error"]))
    elif reply["status"] == "awaiting_approval":
        note(f"To run it: toolstash approve {reply['id']}")
    elif reply["status"] == "running":
        note(f"To follow it: toolstash calls {reply['id']}")
    elif reply.get("hidden"):
        note("Its output is hidden.")
    elif reply.get("truncated"):
        note("This is only the start of the result.")
    elif reply.get("next_page") == {}:
        note("There are more pages than were fetched.")
    elif reply.get("next_page"):
        note(f"There are more pages. The next one's parameters: {encode(reply['next_page'])}")
