"""toolstash calls."""

from datetime import datetime
from textwrap import indent
from typing import Annotated, Any

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import RemoteAgent, find_agent
from toolstash.cli.options import Account, AgentName, AsJson, Environment, Person
from toolstash.cli.output import (
    Column,
    Styled,
    json_text,
    note,
    print_fields,
    print_json,
    print_table,
    progress,
    say,
)
from toolstash.protocol.model_text import content_texts
from toolstash.protocol.replies import CacheStatus, Check, Status

_LARGEST_PAGE = 200
# Pages that ended because the gateway had examined all that it will at once.
_MOST_SEARCHES = 2


def calls(
    call_id: Annotated[str | None, typer.Argument(metavar="ID", help="Show this call in full.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only calls of this tool.")] = None,
    status: Annotated[Status | None, typer.Option(help="Only calls in this state.")] = None,
    cache: Annotated[CacheStatus | None, typer.Option(help="Only these.")] = None,
    check: Annotated[Check | None, typer.Option(help="Only checked hits that came out so.")] = None,
    since: Annotated[
        datetime | None, typer.Option(metavar="TIME", help="From this local date or time.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(metavar="TIME", help="Before this local date or time.")
    ] = None,
    key: Annotated[str | None, typer.Option(metavar="ID", help="Only calls made with this key.")] = None,
    nested: Annotated[bool, typer.Option("--nested", help="Also calls whose nested calls match.")] = False,
    trace_id: Annotated[str | None, typer.Option(metavar="ID", help="Only calls of this trace.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many.")] = 20,
    agent_name: AgentName = None,
    environment: Environment = None,
    account: Account = None,
    person: Person = None,
    as_json: AsJson = False,
) -> None:
    """List recent calls, or show one with its nested calls.

    \b
    Examples:
      toolstash calls --tool get_order --cache miss
      toolstash calls --status awaiting_approval
      toolstash calls ID
    """
    agent = find_agent(agent_name)
    if call_id is not None:
        (print_json if as_json else _print_call)(agent.ask("GET", "calls", call_id))
        return
    filters = {"tool": tool, "status": status, "cache": cache, "check": check, "key": key}
    filters |= {"since": _as_query(since), "until": _as_query(until), "trace_id": trace_id}
    filters |= {"environment": environment, "account": account, "person": person}
    items = _newest(agent, limit, filters | {"nested": "true" if nested else None})
    if as_json:
        print_json({"items": items})
    elif items:
        _print_calls(items)
    else:
        note("No calls match." if any(filters.values()) else f"{agent.name} has had no calls yet.")


def _as_query(local_time: datetime | None) -> str | None:
    return local_time.astimezone().isoformat() if local_time else None


def _newest(agent: RemoteAgent, limit: int, filters: dict[str, str | None]) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    cursor, searches = None, 0
    with progress("Reading the history"):
        while len(items) < limit:
            size = min(limit - len(items), _LARGEST_PAGE)
            page = agent.ask("GET", "calls", limit=size, cursor=cursor, **filters)
            items.extend(page["items"])
            cursor, searches = page["cursor"], searches + ("hint" in page)
            if not cursor or searches == _MOST_SEARCHES:
                break
    if cursor and len(items) < limit:
        note(f"{page['hint'].partition('. ')[0]}. For older calls, say when with --since and --until.")
    return items


def _print_calls(items: list[dict[str, Any]]) -> None:
    columns: list[Column | str] = ["ID", "When", Column("Tool", wraps=True), Column("Outcome", wraps=True)]
    rows: list[list[str | Styled]] = [
        [
            Styled(item["id"], "dim"),
            phrases.relative(item["started_at"]),
            item["tool"],
            phrases.cache_outcome(item) if item["status"] == "succeeded" else phrases.status(item),
            phrases.span(item["duration_ms"] / 1000),
        ]
        for item in items
    ]
    print_table([*columns, Column("Took", is_number=True)], rows)


def _print_call(call: dict[str, Any]) -> None:
    say(*phrases.summary(call))
    fields = {
        "ID": call["id"],
        "Started": phrases.moment(call["started_at"]),
        "Scope": phrases.scope(call["scope"]),
        "Conversation": call.get("conversation"),
        "Source": f"{call['source']}, with the key {_key(call)}",
        "Denied by" if call["status"] == "denied" else "Approved by": _decider(call),
        "Reason": call.get("reason"),
        "Trace": call.get("trace_id"),
        "Reused run": call.get("reused"),
        "Called by": call.get("parent"),
    }
    print_fields((label, value) for label, value in fields.items() if value)
    _print_section("Arguments", json_text(call["arguments"]))
    if call.get("substituted"):
        _print_section("Cached values", json_text(call["substituted"]))
    if call.get("identical"):
        _print_section("Identical calls in this scope", identical_calls(call))
    if call.get("error"):
        _print_section("Error", phrases.failure(call["error"]))
    elif call["status"] == "succeeded":
        _print_section("Result", _result(call))
    if call.get("content"):
        _print_section("Content", "\n".join(content_texts(call["content"])))
    if call.get("outage"):
        _print_section("Served stale because", phrases.failure(call["outage"]))
    if call.get("difference"):
        _print_difference(call["difference"])
    if call["logs"]:
        _print_section("Logs", "\n".join(call["logs"]))
    if call["children"]:
        say(Styled("\nNested calls", "bold"))
        _print_tree(call["children"], "  ")


def _decider(call: dict[str, Any]) -> str | None:
    if "decided_by" not in call:
        return None
    return f"{call['decided_by']}, at {phrases.moment(call['decided_at'])}"


def identical_calls(waiting: dict[str, Any]) -> str:
    return "\n".join(
        f"{each['id']}  asked {phrases.relative(each['started_at'])}  {phrases.status(each).text}"
        for each in waiting["identical"]
    )


def _result(call: dict[str, Any]) -> str:
    if call.get("hidden"):
        return "(hidden)"
    return f"{call['result']}… (cut)" if call.get("truncated") else json_text(call["result"])


def _key(call: dict[str, Any]) -> str:
    return f"{call['key_name']} ({call['key_id']})" if call.get("key_name") else str(call["key_id"])


def _print_difference(difference: dict[str, Any]) -> None:
    places = "\n".join(json_text(place, None) for place in difference["places"]) or "(not kept)"
    _print_section(f"Differs from the result of {phrases.moment(difference['stored_at'])}", places)
    writes = [
        f"{each['tool']}  {phrases.scope(each['scope'])}  {each['id']}" for each in difference["writes"]
    ]
    _print_section("Writes in between", "\n".join(writes) or "None through this agent.")


def _print_section(title: str, text: str) -> None:
    say(Styled(f"\n{title}\n", "bold"), indent(text, "  "))


def _print_tree(children: list[dict[str, Any]], margin: str) -> None:
    for child in children:
        branch, below = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
        say(margin + branch, *phrases.summary(child), Styled(f"  {child['id']}", "dim"))
        _print_tree(child["children"], margin + below)
