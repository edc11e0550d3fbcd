"""Whether the requests that a definition describes can be sent, and only to where its author meant."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import HEADER_NAME_PATTERN, Place, Scalar
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import as_text
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.templates import Expression, Part, Reference
from toolstash.definitions.wording import preview

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SET_BY_THE_GATEWAY = ("host", "content-length", "transfer-encoding")
_ORIGIN = re.compile(r"https?://([^/?#]*)", re.IGNORECASE)
# Stands for an argument while a URL is examined; a URL may hold no control character of its own.
_ARGUMENT = "\0"


def check_request(agent: Agent, tool: str, http: Http) -> Iterator[Finding]:
    yield from check_url(agent, agent.templates(tool).parse_url(http.url), ("url",))
    yield from _headers(http)
    if http.body is not None and http.form is not None:
        yield Finding(("form",), "can't stand beside `body`: a request sends one or the other")


def _headers(http: Http) -> Iterator[Finding]:
    seen = set()
    for name, value in http.headers.items():
        here = ("headers", name)
        if not re.fullmatch(HEADER_NAME_PATTERN, name):
            yield Finding(here, "is not a valid header name: use letters, digits and -")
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
