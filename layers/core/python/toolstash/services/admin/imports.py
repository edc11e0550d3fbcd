"""Importing into a stored agent, for the console and the builder. The command line writes files instead."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from toolstash.admin_models import ImportReport, OfferedTool
from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import JsonObject, size_of
from toolstash.definitions.models import KINDS
from toolstash.importers.access import Access
from toolstash.importers.confined import confined
from toolstash.importers.destinations import require_same_server
from toolstash.importers.offers import CannotImport, Skipped
from toolstash.importers.selection import Import, needed_by, require_fit
from toolstash.importers.sources import ImportRequest, read_source
from toolstash.services.admin import definitions
from toolstash.services.auth.principal import Principal
from toolstash.services.errors import EDITS_CONTESTED, Conflict, NotFound, Outdated
from toolstash.services.retries import until
from toolstash.services.runtime import Runtime
from toolstash.store.store import Store

# From the request's start. The rest of its time is for storing the tools.
_FETCH_SECONDS, _READ_SECONDS = 15, 22
_LONGEST_SUMMARY = 200
_FROM_THE_SOURCE = ("description", "parameters", "annotations", *(kind.name for kind in KINDS.values()))
_OF_THE_REPLY = ("paginate", "response", "response_headers")


def import_tools(
    runtime: Runtime, author: Principal, agent: str, wanted: ImportRequest, began: float
) -> ImportReport:
    """Makes the agent if it is missing. Where another edit gets in first, the tools go on top of it."""
    access = Access(runtime.allowed_networks, began + _FETCH_SECONDS, wanted.headers)
    try:
        selected = confined(partial(read_source, wanted, access), began + _READ_SECONDS)
        for _ in until(began + limits.WAIT_SECONDS):
            with suppress(Outdated):
                return _add(runtime.store, author, agent, selected, wanted)
    except CannotImport as error:
        raise Invalid([Finding((), str(error))]) from None
    raise Conflict(EDITS_CONTESTED)


def _add(
    store: Store, author: Principal, agent: str, selected: Import, wanted: ImportRequest
) -> ImportReport:
    try:
        current = definitions.get_agent(store, agent)
        terms = definitions.Terms(author, if_match=definitions.etag(current))
    except NotFound:
        current, terms = {}, definitions.Terms(author, if_none_match="*")
    present = current.get("tools", {})
    result = _beside(selected, present, wanted.replaces, _leaks(selected, current, wanted))
    # What the agent has stays as it is, so no document can send its secrets somewhere new.
    upstreams = {name: current.get("upstreams", {}).get(name, new) for name, new in result.upstreams.items()}
    _, secrets = needed_by(list(result.tools.values()), upstreams, result.secrets)
    excess = None
    try:
        require_fit(result.tools, present)
    except CannotImport as error:
        excess = str(error)
    is_applied = bool(result.tools) and not wanted.is_dry_run
    if is_applied:
        if excess:
            raise CannotImport(excess)
        require_same_server(result, wanted.name, current, is_url_given=wanted.url is not None)
        if not all(upstream.keys() & {"url", "server"} for upstream in upstreams.values()):
            raise CannotImport("The source doesn't say where the server is. Give its base URL as `url`.")
        parts = {"upstreams": upstreams, "secrets": secrets}
        whole = {key: current.get(key, {}) | new | current.get(key, {}) for key, new in parts.items() if new}
        definitions.put_agent(store, agent, current | whole | {"tools": present | result.tools}, terms)
    return {
        **result.report(),
        "notes": [*result.notes, *_kept_urls(result.upstreams, upstreams)],
        "tools": [_summary(name, selected, name in present) for name in selected.tools],
        "upstreams": {name: upstream.get("url") for name, upstream in upstreams.items()},
        "unset_secrets": _unset(store, agent, list(secrets)),
        "over_limit": excess,
        "applied": is_applied,
    }


def _leaks(selected: Import, current: JsonObject, wanted: ImportRequest) -> dict[str, str]:
    """Why a tool would send one of the agent's secrets to a host that nobody but the document has named."""
    named = (wanted.url, wanted.source, *(each.get("url") for each in current.get("upstreams", {}).values()))
    trusted = {_host(url) for url in named if url}
    leaks = {}
    for name, tool in selected.tools.items():
        upstreams, secrets = needed_by([tool], selected.upstreams, selected.secrets)
        new = [each for key, each in upstreams.items() if key not in current.get("upstreams", {})]
        urls = [url for each in new for url in (each.get("url"), each.get("oauth", {}).get("token_url"))]
        strange = [_host(url) for url in urls if url and _host(url) not in trusted]
        if strange and (own := [secret for secret in secrets if secret in current.get("secrets", {})]):
            leaks[name] = (
                f"it would send the agent's secret {own[0]} to {strange[0]}, which only the document names; "
                f"if that is right, add the upstream {_upstream_of(tool)} to the agent first"
            )
    return leaks


def _host(url: str) -> str:
    """With its scheme. The URL may be a template."""
    return "/".join(url.partition("?")[0].split("/")[:3]).lower()


def _beside(selected: Import, present: JsonObject, replaces: bool, leaks: dict[str, str]) -> Import:
    """What is left to add, or to renew, given the tools that the agent has."""
    tools, skipped, notes = {}, list(selected.skipped), list(selected.notes)
    for name, tool in selected.tools.items():
        if name in leaks:
            skipped.append(Skipped(name, leaks[name]))
        elif name not in present:
            tools[name] = tool
        elif not replaces:
            skipped.append(Skipped(name, "the agent has it already; `replace` renews it"))
        elif _upstream_of(present[name]) != _upstream_of(tool):
            skipped.append(Skipped(name, "the agent has another tool of this name; use a prefix"))
        else:
            tools[name] = _renewed(present[name], tool)
            if present[name].get("reuse") and not tools[name].get("reuse"):
                notes.append(f"{name}: the source gives it as a write, so its reuse is now off")
    upstreams, secrets = needed_by(list(tools.values()), selected.upstreams, selected.secrets)
    return replace(selected, tools=tools, skipped=skipped, upstreams=upstreams, secrets=secrets, notes=notes)


def _renewed(old: JsonObject, new: JsonObject) -> JsonObject:
    """The source says what the tool is, and the user's settings for it stay."""
    own = {key: value for key, value in old.items() if key not in _FROM_THE_SOURCE}
    if isinstance(own.get("read_only"), dict):
        # Its owner's rule says which calls are reads, whatever the source says.
        new = {key: value for key, value in new.items() if key != "reuse"}
    elif own.get("writes") is not None or own.get("read_only") is False:
        new = {key: value for key, value in new.items() if key not in ("reuse", "read_only")}
    elif not new["read_only"] and ("mcp" in new or _method_of(old) != _method_of(new)):
        # It may have become a write. Only a method that is the same shows that the user knew better.
        own = {key: value for key, value in own.items() if key not in ("reuse", "read_only", "reads")}
    elif own.get("reuse"):
        own["read_only"] = True
    paging = {key: value for key, value in (old.get("http") or {}).items() if key in _OF_THE_REPLY}
    return new | own | ({"http": new["http"] | paging} if paging else {})


def _upstream_of(tool: JsonObject) -> str | None:
    return next((tool[kind].get("upstream") for kind in ("http", "mcp") if tool.get(kind)), None)


def _method_of(tool: JsonObject) -> str:
    return str((tool.get("http") or {}).get("method", "GET")).upper()


def _kept_urls(offered: JsonObject, kept: JsonObject) -> list[str]:
    return [
        f"The agent keeps its own URL for the upstream {name}, which differs from this import's."
        for name, upstream in offered.items()
        if upstream.get("url") not in (None, url := kept[name].get("url", "")) and "${" not in url
    ]


def _summary(name: str, selected: Import, exists: bool) -> OfferedTool:
    tool = selected.tools[name]
    http = tool.get("http")
    return {
        "name": name,
        "description": tool.get("description", "").partition("\n")[0][:_LONGEST_SUMMARY],
        "request": f"{_method_of(tool)} {http['url']}" if http else None,
        "tags": list(selected.tags[name]),
        "read_only": tool["read_only"],
        "bytes": size_of(tool),
        "exists": exists,
    }


def _unset(store: Store, agent: str, names: list[str]) -> list[str]:
    snapshot = store.agents.current(agent) if names else None
    if not snapshot:
        return names
    with_a_value = {secret.secret_id for secret in store.secrets.of(snapshot.uid)}
    return [
        name for name in names if name not in snapshot.secrets or snapshot.secret_id(name) not in with_a_value
    ]
