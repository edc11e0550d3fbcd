"""Checks of the OpenID providers through which people sign in."""

import re
from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import TOOL_GLOB_PATTERN, Place
from toolstash.definitions.checks.names import undeclared
from toolstash.definitions.findings import Finding
from toolstash.definitions.oauth import SCOPE_PATTERN
from toolstash.definitions.sign_in import Claim, SignIn, is_secure_url

# OpenID Connect lets people edit these, and lets a provider give one person's to another.
_UNSTABLE_CLAIMS = (
    "email",
    "phone_number",
    "preferred_username",
    "name",
    "nickname",
    "given_name",
    "family_name",
)


def check_sign_in(agent: Agent) -> Iterator[Finding]:
    for name, sign_in in agent.definition.sign_in.items():
        yield from _check_tokens(sign_in, ("sign_in", name))
        yield from _check_grant(agent, sign_in, ("sign_in", name))


def _check_tokens(sign_in: SignIn, place: Place) -> Iterator[Finding]:
    if not is_secure_url(sign_in.issuer) or re.search(r"[\s?#@{]", sign_in.issuer):
        yield Finding(
            (*place, "issuer"), "must be an https:// URL with no query, exactly as in a token's `iss`"
        )
    elif "/.well-known/" in sign_in.issuer:
        yield Finding(
            (*place, "issuer"), "must be the issuer itself; leave out /.well-known/ and all after it"
        )
    if sign_in.audience is None and sign_in.clients is None:
        yield Finding(place, "needs `audience` or `clients`, or a token for any other service would do")
    yield from check_scopes(sign_in.scopes, (*place, "scopes"))
    yield from check_scopes(sign_in.request_scopes, (*place, "request_scopes"))


def check_scopes(scopes: list[str] | None, place: Place) -> Iterator[Finding]:
    for index, scope in enumerate(scopes or ()):
        if not re.fullmatch(SCOPE_PATTERN, scope):
            yield Finding((*place, index), "must be one scope, with no space or quote in it")


def _check_grant(agent: Agent, sign_in: SignIn, place: Place) -> Iterator[Finding]:
    if sign_in.environment is not None and sign_in.environment not in agent.environments:
        message = undeclared("environment", sign_in.environment, agent.environments)
        yield Finding((*place, "environment"), message)
    if sign_in.account == "*":
        yield Finding((*place, "account"), "can't be `*`; give one account, or a claim: {claim: org_id}")
    for level, source in (("account", sign_in.account), ("person", sign_in.person)):
        if isinstance(source, Claim) and source.claim in _UNSTABLE_CLAIMS:
            yield Finding(
                (*place, level, "claim"),
                f"can't be `{source.claim}`: whoever took over another's would get their results and "
                "secrets. Use an ID that nobody can edit, such as `sub`",
            )
    for index, glob in enumerate(sign_in.tools or ()):
        if not re.fullmatch(TOOL_GLOB_PATTERN, glob):
            yield Finding((*place, "tools", index), "must be a tool's name, in which * and ? may stand")
