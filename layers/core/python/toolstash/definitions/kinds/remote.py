"""Upstreams, and the settings that the kinds which call one have in common."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from msgspec.structs import replace

from toolstash.definitions.base import Model, Name, Place, RateLimit, Scalar, Text, Timeout, doc
from toolstash.definitions.kinds.kind import Kind, TemplateRules
from toolstash.definitions.oauth import OAuth

_WHOLE_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|\$\{")
_VARIABLE = re.compile(r"\$\{var:([^}]*)\}")
_ORIGIN = re.compile(r"(?:[A-Za-z]+://)?(?:\$\{[^}]*\}|[^/?#{])*")


class Basic(Model):
    username: str
    password: str = ""


class Upstream(Model):
    """What the tools of one service share."""

    url: Annotated[str, doc("What its tools' own URLs are added to.")] = ""
    server: Annotated[Text | None, doc("In place of `url`: a server in mcp.json that speaks stdio.")] = None
    env: Annotated[dict[str, Scalar], doc("Values for variables that the server's entry lists.")] = {}
    headers: dict[str, Scalar] = {}
    basic: Basic | None = None
    oauth: Annotated[OAuth | None, doc("Each person connects their own account.")] = None
    timeout: Timeout | None = None
    limit: Annotated[RateLimit | None, doc("Counts the runs of all its tools together.")] = None


class Remote(Kind):
    """A kind that sends requests to a URL, which an upstream may supply together with credentials."""

    # What the upstream supplies is in the other fields by then.
    cosmetic_fields = {"upstream"}
    repeats_after_401 = True

    upstream: Annotated[Name | None, doc("The name of one of the agent's `upstreams`.")] = None
    url: Annotated[str, doc("An RFC 6570 template. Beside `upstream`, what follows its URL.")] = ""
    headers: dict[str, Scalar] = {}
    basic: Basic | None = None

    @property
    def upstream_name(self) -> str | None:
        return self.upstream

    def with_upstream(self, upstream: Upstream) -> Self:
        """These settings laid over the upstream's."""
        own = self.headers_set
        inherited = {name: value for name, value in upstream.headers.items() if name.lower() not in own}
        return replace(
            self,
            url=_joined(upstream.url, self.url),
            headers=inherited | self.headers,
            basic=self.basic if "authorization" in own else upstream.basic,
        )

    def leaves(self, upstream: Upstream, variables: Mapping[str, Scalar]) -> bool:
        """Whether its own URL replaces the upstream's with one that may have another scheme, host or port."""
        is_whole = _WHOLE_URL.match(self.url) is not None
        return is_whole and origin_of(self.url, variables) != origin_of(upstream.url, variables)

    @property
    def headers_set(self) -> set[str]:
        """In lower case, the headers that the tool decides for itself."""
        return {name.lower() for name in self.headers} | ({"authorization"} if self.basic else set())

    def template_rules(self, field: Place) -> TemplateRules:
        match field:
            case ("url",):
                return TemplateRules(is_url=True)
            case ("headers", str(name)):
                return TemplateRules(authorizes=name.lower() == "authorization")
            case ("basic", _):
                return TemplateRules(authorizes=True)
        return TemplateRules(braces_are_text=True)


def with_variables(text: str, variables: Mapping[str, Scalar]) -> str:
    """Any reference but a variable stays as it is written, since its value isn't known before a call."""
    return _VARIABLE.sub(lambda reference: str(variables.get(reference[1], reference[0])), text)


def origin_of(url: str, variables: Mapping[str, Scalar]) -> str:
    origin: str = _ORIGIN.findall(with_variables(url, variables))[0]
    return origin if "${" in origin else origin.lower()


def _joined(base: str, own: str) -> str:
    if not own or _WHOLE_URL.match(own):
        return own or base
    # The upstream's own query, which may hold its API key, goes last.
    address, query = [*re.split(r"(?<!\{)\?", base, maxsplit=1), ""][:2]
    if not own.startswith(("?", "{?")):
        address = address.removesuffix("/") + ("" if own.startswith(("/", "{/")) else "/")
    return address + own + (f"{'&' if '?' in own else '?'}{query}" if query else "")
