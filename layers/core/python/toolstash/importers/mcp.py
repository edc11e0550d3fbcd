"""Imports an MCP server's tools, from the server itself or from a saved `tools/list` result."""

from dataclasses import replace
from urllib.parse import quote, unquote

from toolstash.definitions import limits
from toolstash.definitions.effects import says_it_writes
from toolstash.definitions.jsontext import Json, JsonObject, encode, with_floats
from toolstash.importers.access import Access, as_secrets, secret_name
from toolstash.importers.mcp_schemas import parameters_of
from toolstash.importers.names import unused_name
from toolstash.importers.offers import Candidate, CannotImport, Offer, Skipped
from toolstash.protocol.replies import CallError
from toolstash.rules.credential_parts import sensitive_parts
from toolstash.rules.redaction import Redactor
from toolstash.runners.mcp.channel import Server
from toolstash.runners.mcp.client import Client, HttpClient
from toolstash.runners.mcp.failures import RequestFailed

_QUOTED_CHARACTERS = 300
_SHOWN_OUTPUT = 4_000
_HINTS = ("destructiveHint", "idempotentHint", "openWorldHint")
_NO_ENDPOINT = (
    "Is this its Streamable HTTP endpoint? That often ends in /mcp. "
    "A server that speaks only the older SSE transport needs a bridge."
)
_FURTHER_PAGES = "The list has further pages. Import from the server's URL to get them."
_SESSIONS = (
    "The server has sessions, and each call gets a new one. "
    "A tool that needs what an earlier call left in its session, such as an open page, won't find it."
)
_NEEDS_CREDENTIALS = (
    "Give it a token in a header, such as Authorization. If it uses OAuth, `toolstash import mcp` logs in."
)


class NeedsToken(CannotImport):
    """The server answered 401 to a request that had no Authorization header."""


def offer_of_server(
    url: str, name: str, access: Access, url_for_calls: str | None = None, token: str | None = None
) -> Offer:
    """Asks the server for its tools, and calls none. With a login's `token`, the upstream gets `oauth`."""
    headers = access.headers | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        with HttpClient(Server(url, headers, access.allowed, access.deadline)) as client:
            listing = list(client.list_tools())
            has_sessions = client.has_session
    except RequestFailed as failed:
        message = _explained(failed.error, url, replace(access, headers=headers))
        if failed.error.status == 401 and "authorization" not in map(str.lower, headers):
            raise NeedsToken(message) from None
        raise CannotImport(message) from None
    # Braces would make a template of the URL.
    template = url_for_calls or url.replace("{", quote("{")).replace("}", quote("}"))
    offer = offer_of_listing(listing, template, name, access.headers)
    if token:
        advice = f"Each person connects their own account. For yours, run `toolstash connect {name}`."
        upstreams = {name: {**offer.upstreams[name], "oauth": {}}}
        offer = replace(offer, upstreams=upstreams, notes=(*offer.notes, advice))
    return replace(offer, notes=(*offer.notes, _SESSIONS)) if has_sessions else offer


def offer_of_program(
    client: Client, server: str, name: str, credentials: dict[str, str], unredacted: list[str]
) -> Offer:
    """`credentials` are the variables that the client's server was started with, which become secrets."""
    secrets = secrets_for(list(credentials), name)
    try:
        listing = list(client.list_tools())
    except RequestFailed as failed:
        named = {value: secrets[variable] for variable, value in credentials.items()}
        output = Redactor(named, words=named).text(failed.error.body or "").strip()
        said = f" It said:\n{output[:_SHOWN_OUTPUT]}" if output else ""
        raise CannotImport(f"The server's tools could not be listed. {failed.error.message}{said}") from None
    env = {variable: f"${{secret:{secret}}}" for variable, secret in secrets.items()}
    upstream = {"server": server, "env": env, "timeout": limits.WAIT_SECONDS}
    declared: dict[str, JsonObject] = {
        secret: {"description": f"Given to {name} as {variable}."} for variable, secret in secrets.items()
    }
    for variable in unredacted:
        declared[secrets[variable]]["redact"] = False
    return replace(
        offer_of_listing(listing, None, name, {}),
        upstreams={name: {field: value for field, value in upstream.items() if value}},
        secrets=declared,
    )


def secrets_for(variables: list[str], name: str) -> dict[str, str]:
    """The name of a secret for each of a server's variables."""
    secrets: dict[str, str] = {}
    for variable in variables:
        secrets[variable] = unused_name(secret_name(name, variable), secrets.values())
    return secrets


def offer_of_listing(listing: Json, url: str | None, name: str, headers: dict[str, str]) -> Offer:
    """`listing` is the list of tools, the result that holds it, or the whole JSON-RPC reply."""
    match listing:
        case {"result": {"tools": list(tools)} as page} | ({"tools": list(tools)} as page):
            is_partial = page.get("nextCursor") is not None
        case list(tools):
            is_partial = False
        case _:
            raise CannotImport("This is no result of `tools/list`, which has a list under `tools`.")
    # A list that changes between pages may name a tool twice.
    entries = {entry.name: entry for entry in (_entry(tool, name) for tool in with_floats(tools))}
    templates, secrets = as_secrets(headers, name)
    for field, value in _keys_in(url or "").items():
        secret = unused_name(secret_name(name, field), secrets)
        url = url and url.replace(f"{field}={value}", f"{field}=${{secret:{secret}}}")
        secrets[secret] = {"description": f"Sent to {name} as {field} in the URL."}
    # MCP tools are written for clients that wait a minute. This is the longest wait that needs no worker.
    upstream = {"url": url, "headers": templates, "timeout": limits.WAIT_SECONDS}
    return Offer(
        list(entries.values()),
        upstreams={name: {field: value for field, value in upstream.items() if value}},
        secrets=secrets,
        notes=(_FURTHER_PAGES,) if is_partial else (),
    )


def _keys_in(url: str) -> dict[str, str]:
    """The query's fields that are named like credentials, as written. Many hosted servers take a key so."""
    fields = (field.partition("=") for field in url.partition("?")[2].split("&"))
    return {
        name: value for name, _, value in fields if "${" not in value and any(sensitive_parts({name: value}))
    }


def _entry(listed: Json, upstream: str) -> Candidate | Skipped:
    name = _member(listed, "name")
    if not (name and isinstance(name, str)):
        return Skipped("unnamed", "the server lists a tool without a name")
    schema = listed.get("inputSchema") or {}
    if not isinstance(schema, dict):
        return Skipped(name, "its inputSchema is no object")
    is_hinted = _member(listed, "annotations", "readOnlyHint") is True
    settings: JsonObject = {"upstream": upstream, "tool": name}
    if _member(listed, "execution", "taskSupport") == "required":
        settings["task"] = True
    texts = (listed.get("description"), listed.get("title"), _member(listed, "annotations", "title"))
    description = next((text.strip() for text in texts if text and isinstance(text, str)), "")
    tool = {
        "description": description,
        "parameters": parameters_of(schema, is_write=not is_hinted or says_it_writes(name, description)),
        "mcp": settings,
    }
    hints = {hint: _member(listed, "annotations", hint) for hint in _HINTS}
    if given := {hint: value for hint, value in hints.items() if isinstance(value, bool)}:
        tool["annotations"] = given
    return Candidate(name, tool, claims_read_only=is_hinted)


def _member(value: Json, *path: str) -> Json:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _explained(error: CallError, url: str, access: Access) -> str:
    # A server may repeat what it was sent.
    sent = [*access.headers.values(), *map(unquote, _keys_in(url).values())]
    redactor = Redactor({word: "credential" for text in sent for word in text.split()[-1:]})
    said = redactor.text(error.body or "").strip()
    quoted = f"It said {encode(said[:_QUOTED_CHARACTERS])}." if said and not said.startswith("<") else None
    advice = {401: _NEEDS_CREDENTIALS, 404: _NO_ENDPOINT, 405: _NO_ENDPOINT}.get(error.status or 0)
    return " ".join(filter(None, ("The server's tools could not be listed.", error.message, quoted, advice)))
