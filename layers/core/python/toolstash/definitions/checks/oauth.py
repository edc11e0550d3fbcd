"""Checks of the upstreams to which people connect their own accounts."""

import re
from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.checks.names import undeclared
from toolstash.definitions.checks.sign_in import check_scopes
from toolstash.definitions.findings import Finding
from toolstash.definitions.oauth import OAuth
from toolstash.definitions.scope import narrowest
from toolstash.definitions.sign_in import is_secure_url

_URLS = ("authorize_url", "token_url", "revoke_url", "issuer", "start_url", "return_url")
# As in `https://api.example{/id}.json`, where the expression may come to nothing.
_HOST_GOES_ON = re.compile(r"(?:[a-zA-Z]+://)?(?:\$\{[^}]*\}|[^/?#{])*+(?:\{[^}]*\})++[^/?#]")
_ONLY_VARIABLES = "can hold no argument, and no reference but a ${var:NAME} that every environment has"
_NOT_SECURE = "must be an https:// URL with no user name or fragment, since tokens or codes go there"


def check_oauth(agent: Agent) -> Iterator[Finding]:
    for name, upstream in agent.upstreams.items():
        if not (oauth := upstream.oauth):
            continue
        place = ("upstreams", name, "oauth")
        if upstream.server:
            yield Finding(place, "is for an upstream with a `url`; give a stdio server its token in `env`")
            continue
        if upstream.basic or "authorization" in map(str.lower, upstream.headers):
            yield Finding(place, "sends the Authorization header, so leave out `basic` or that header")
        yield from _check_parts(oauth, place)
        yield from _check_client_secret(agent, oauth, (*place, "client_secret"))
        for environment in agent.environments:
            yield from _check_values(agent, name, environment)
    for name, tool in agent.tools.items():
        if agent.connection_used_by(name) and _HOST_GOES_ON.match(getattr(tool.kind, "url", "")):
            message = "could lead to another host than its upstream's; begin its path with a plain /"
            yield Finding(("tools", name, tool.kind.name, "url"), message)


def _check_parts(oauth: OAuth, place: Place) -> Iterator[Finding]:
    if oauth.authorize_url or oauth.token_url or oauth.revoke_url:
        for field in ("authorize_url", "token_url", "client_id"):
            if getattr(oauth, field) is None:
                yield Finding((*place, field), "is required, unless an MCP server is left to name every URL")
    elif oauth.client_secret and not oauth.client_id:
        yield Finding((*place, "client_id"), "is required beside `client_secret`")
    yield from check_scopes(oauth.scopes, (*place, "scopes"))


def _check_client_secret(agent: Agent, oauth: OAuth, place: Place) -> Iterator[Finding]:
    if oauth.client_secret is None:
        return
    name, declared = oauth.secret_name or "", agent.definition.secrets
    if oauth.client_secret != f"${{secret:{name}}}":
        yield Finding(place, "must be ${secret:NAME}, so that its value stays out of the definition")
    elif name not in declared:
        yield Finding(place, undeclared("secret", name, declared))
    elif narrowest(declared[name].per, oauth.per) != oauth.per:
        yield Finding(
            place, f"differs by {declared[name].per}, but a whole {oauth.per} shares the connection"
        )


def _check_values(agent: Agent, upstream: str, environment: str) -> Iterator[Finding]:
    """A connection is held to these, so they must be known before any call."""
    oauth = agent.oauth(upstream, environment)
    values: dict[Place, str | None] = {
        ("oauth", field): getattr(oauth, field) for field in (*_URLS, "client_id")
    }
    values["url",] = agent.audience(upstream, environment)
    for inside, value in values.items():
        place = ("upstreams", upstream, *inside)
        if value is None:
            continue
        if "{" in value:
            yield Finding(place, _ONLY_VARIABLES)
        elif inside[-1] != "client_id" and (not is_secure_url(value) or re.search(r"[\s#]|//[^/]*@", value)):
            yield Finding(place, _NOT_SECURE)
