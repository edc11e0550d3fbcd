"""toolstash agents and tools."""

from typing import Any

from toolstash.cli import phrases
from toolstash.cli.connection import RemoteAgent, connect, find_agent, ignoring
from toolstash.cli.options import AgentName, AsJson
from toolstash.cli.output import Column, Styled, note, print_json, print_table


def agents(as_json: AsJson = False) -> None:
    """List the gateway's agents.

    \b
    Example:
      toolstash agents
    """
    connection = connect()
    items = connection.ask("GET", "/agents")["items"]
    if as_json:
        print_json({"items": items})
    elif items:
        environments, description = Column("Environments", wraps=True), Column("Description", wraps=True)
        columns: list[Column | str] = ["Name", Column("Tools", is_number=True), environments, "Edited"]
        print_table([*columns, description], map(_agent_row, items))
    else:
        note(f"{connection.url} has no agent yet. Make one with `toolstash apply FILE`.")


def tools(agent_name: AgentName = None, as_json: AsJson = False) -> None:
    """List an agent's tools. With an agent key, those that the key may call.

    \b
    Example:
      toolstash tools --agent support
    """
    agent = find_agent(agent_name)
    items = _tools(agent)
    description = Column("Description", wraps=True)
    if as_json:
        print_json({"items": items})
    elif not items:
        note(f"{agent.name} has no tools to list.")
    elif "kind" in items[0]:
        print_table(["Name", "Kind", "Use", description], map(_tool_row, items))
    else:
        print_table(["Name", description], ([item["name"], _first_line(item)] for item in items))


def _tools(agent: RemoteAgent) -> list[dict[str, Any]]:
    with ignoring(403):
        return agent.items("tools")
    with agent.client() as client:
        return client.tools()


def _agent_row(item: dict[str, Any]) -> list[str | Styled]:
    environments, edited = ", ".join(item["environments"]), phrases.relative(item["updated_at"])
    return [item["name"], str(item["tools"]), environments, edited, _first_line(item)]


def _tool_row(item: dict[str, Any]) -> list[str | Styled]:
    if item["effective_ttl"]:
        use = f"reused for {phrases.span(item['effective_ttl'])}"
    else:
        use = "writes" if item["is_write"] else "may write" if item.get("may_write") else "reads"
        if isinstance(item.get("read_only"), dict):
            use = "reads or writes"
    traits = [trait for trait in ("approval", "internal") if item.get(trait)]
    return [item["name"], item["kind"], ", ".join([use, *traits]), _first_line(item)]


def _first_line(item: dict[str, Any]) -> str:
    return str(item.get("description") or "").strip().partition("\n")[0]
