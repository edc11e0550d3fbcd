"""Where imported tools' calls go, when the agent has an upstream of the import's name already.

An import never changes an upstream, so it is refused where its tools are meant for another server.
"""

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.kinds.remote import with_variables
from toolstash.importers.offers import CannotImport
from toolstash.importers.selection import Import

_SERVERS = {"http": "an HTTP API", "mcp": "an MCP server"}


def require_same_server(result: Import, name: str, agent: JsonObject, is_url_given: bool) -> None:
    """`agent` is a definition, which may not have passed its check. Raises CannotImport.

    A URL that only an OpenAPI document names gives way to the agent's, which may well be staging's.
    """
    own, offered = section_of(agent, "upstreams").get(name), result.upstreams.get(name)
    if not (isinstance(own, dict) and offered):
        return
    address, wanted = _address(own), _address(offered)
    if wanted in _in_each_environment(address, agent):
        return
    kinds, own_kinds = _kinds_using(name, result.tools), _kinds_using(name, section_of(agent, "tools"))
    if own_kinds and own_kinds.isdisjoint(kinds):
        raise CannotImport(
            f"The agent's upstream `{name}` is {_SERVERS[min(own_kinds)]}, which these tools are not for. "
            "Import them under another name."
        )
    if wanted and (is_url_given or "mcp" in kinds):
        raise CannotImport(
            f"The agent has the upstream `{name}` already, so these tools would call {address} "
            f"and not {wanted}. Import them under another name, change that upstream's URL first, "
            "or give its URL as this import's."
        )


def _address(upstream: JsonObject) -> str:
    """A URL's query is left out, since it holds credentials and doesn't say which server it is."""
    if server := upstream.get("server"):
        return f"the stdio server `{server}`"
    return str(upstream.get("url") or "").partition("?")[0].rstrip("/")


def _in_each_environment(address: str, agent: JsonObject) -> set[str]:
    """As it is written, and with each environment's variables."""
    environments = section_of(agent, "environments")
    filled = (with_variables(address, section_of(environments, name)) for name in environments)
    return {address, *(_address({"url": url}) for url in filled)}


def _kinds_using(upstream: str, tools: JsonObject) -> set[str]:
    return {
        kind
        for tool in tools.values()
        for kind in _SERVERS
        if section_of(tool, kind).get("upstream") == upstream
    }


def section_of(document: Json, name: str) -> JsonObject:
    """Empty where an unchecked document has anything but an object there."""
    parts = document.get(name) if isinstance(document, dict) else None
    return parts if isinstance(parts, dict) else {}
