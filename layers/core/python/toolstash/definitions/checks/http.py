"""Whether the requests that a definition describes can be sent, and only to where its author meant."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import HEADER_NAME_PATTERN, Place, Scalar
from toolstash.definitions.checks.languages import check_expression
from toolstash.definitions.checks.names import hint, undeclared
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import as_text
from toolstash.definitions.kinds.http import Cursor, Http
from toolstash.definitions.kinds.remote import Remote
from toolstash.definitions.templates import Expression, Part, Reference
from toolstash.definitions.wording import preview

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NOT_A_HEADER = "is not a valid header name: use letters, digits and -"
_SET_BY_THE_GATEWAY = ("host", "content-length", "transfer-encoding")
_ORIGIN = re.compile(r"https?://([^/?#]*)", re.IGNORECASE)
# Stands for an argument while a URL is examined; a URL may hold no control character of its own.
_ARGUMENT = "\0"


def check_request(agent: Agent, tool: str, http: Http) -> Iterator[Finding]:
    yield from check_remote(agent, tool, http)
    yield from _body(agent, tool, http)
    yield from _paging(agent, tool, http)
    parameters = agent.tools[tool].parameter_names
    for name in http.styles.keys() - parameters:
        yield Finding(("styles", name), f"is not a parameter{hint(name, parameters)}")
    for name in http.cookies:
        if not re.fullmatch(HEADER_NAME_PATTERN, name):
            yield Finding(("cookies", name), "is not a valid cookie name: use letters, digits, _ and -")
    for index, name in enumerate(http.response_headers):
        if not re.fullmatch(HEADER_NAME_PATTERN, name):
            yield Finding(("response_headers", index), _NOT_A_HEADER)


def check_remote(agent: Agent, tool: str, remote: Remote) -> Iterator[Finding]:
    """The upstream, URL and headers, which `http` and `mcp` tools have alike."""
    if remote.upstream and remote.upstream not in agent.upstreams:
        yield Finding(("upstream",), undeclared("upstream", remote.upstream, agent.upstreams))
    elif remote.upstream and agent.upstreams[remote.upstream].server:
        yield Finding(
            ("upstream",), f"{remote.upstream} is a server that speaks stdio, so only for `mcp` tools"
        )
    elif not remote.url:
        yield Finding(("url",), "is required, unless the tool names an `upstream`")
    else:
        yield from check_url(agent, agent.templates(tool).parse_url(remote.url), ("url",))
        yield from _credentials_left_behind(agent, tool)
    yield from _headers(remote)


def _credentials_left_behind(agent: Agent, tool: str) -> Iterator[Finding]:
    written = agent.definition.tools[tool].kind
    if not (isinstance(written, Remote) and written.upstream):
        return
    if agent.tools[tool].kind != written.with_upstream(agent.upstreams[written.upstream]):
        yield Finding(
            ("url",),
            f"isn't at the scheme, host and port of `{written.upstream}`, whose credentials go nowhere else; "
            "give this host an upstream of its own, with the credentials that it should get",
        )


def _body(agent: Agent, tool: str, http: Http) -> Iterator[Finding]:
    given = http.bodies_given
    for field in given[1:]:
        yield Finding((field,), f"can't stand beside `{given[0]}`: a request sends one or the other")
    for field, fields in (("form", http.form), ("multipart", http.multipart)):
        parts = agent.templates(tool).parse(fields) if isinstance(fields, str) else []
        is_one_value = len(parts) == 1 and not isinstance(parts[0], str)
        if not (fields is None or isinstance(fields, dict) or is_one_value):
            yield Finding((field,), f"must be an object, or one argument that is (got {preview(fields)})")


def _paging(agent: Agent, tool: str, http: Http) -> Iterator[Finding]:
    if not http.paginate:
        return
    if agent.tools[tool].is_write:
        message = "would repeat a write for each page; say `read_only: true` if the tool changes nothing"
        yield Finding(("paginate",), message)
    if http.response == "text":
        yield Finding(("paginate",), "can't stand beside `response: text`: pages are joined as JSON")
    yield from check_expression(http.paginate.items, ("paginate", "items"))
    if isinstance(http.paginate.next, Cursor):
        yield from check_expression(http.paginate.next.cursor, ("paginate", "next", "cursor"))


def _headers(http: Remote) -> Iterator[Finding]:
    seen = set()
    for name, value in http.headers.items():
        here = ("headers", name)
        if not re.fullmatch(HEADER_NAME_PATTERN, name):
            yield Finding(here, _NOT_A_HEADER)
        elif name.lower() in _SET_BY_THE_GATEWAY:
            yield Finding(here, "is set by the gateway; leave it out")
        elif name.lower() in seen:
            yield Finding(here, "is given twice: header names ignore letter case")
        elif name.lower() == "authorization" and http.basic:
            yield Finding(here, "can't stand beside `basic`, which sets this header")
        elif _CONTROL.search(as_text(value)):
            yield Finding(here, "can't hold a line break or another control character")
        seen.add(name.lower())


def check_url(agent: Agent, parts: list[Part], place: Place) -> Iterator[Finding]:
    if any(isinstance(part, str) and _CONTROL.search(part) for part in parts):
        yield Finding(place, "can't hold a line break or another control character")
        return
    has_variables = any(isinstance(part, Reference) and part.kind == "var" for part in parts)
    for environment, variables in agent.environments.items():
        example = "".join(_example(part, variables, index == 0) for index, part in enumerate(parts))
        if fault := _origin_fault(example):
            shown = preview(example.replace(_ARGUMENT, "{…}"))
            yield Finding(place, f"{fault} (in {environment} it is {shown})" if has_variables else fault)
            return


def _example(part: Part, variables: Mapping[str, Scalar], is_first: bool) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, Expression):
        return part.text[0] + _ARGUMENT if part.text.startswith(("/", "?", "#")) else _ARGUMENT
    if isinstance(part, Reference) and part.kind == "var" and part.name in variables:
        return as_text(variables[part.name])
    return "https://host" if is_first else "1"


def _origin_fault(url: str) -> str | None:
    origin = _ORIGIN.match(url)
    if url.startswith(_ARGUMENT) or (origin and _ARGUMENT in origin[1]):
        return "an argument can't choose the scheme or host; put a / before it, or use a ${var:NAME}"
    if not origin:
        return "must start with https:// or http://, or with a reference such as ${var:NAME}"
    if "@" in origin[1]:
        return "can't hold a user name or password; use `basic`"
    return None if _is_host_and_port(origin[1]) else "has no valid host and port"


def _is_host_and_port(text: str) -> bool:
    try:
        address = urlsplit(f"//{text}")
        return bool(address.hostname) and address.port != 0 and not re.search(r"[\s\\]", text)
    except ValueError:
        return False
