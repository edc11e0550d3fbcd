"""What a server's `WWW-Authenticate` says about the bearer token that it wants (RFC 6750)."""

import re
from email.message import Message

from toolstash.definitions.oauth import SCOPE_PATTERN

_SCHEME_OR_PARAMETER = re.compile(r'([\w.-]+)(?:\s*=\s*(?:"((?:\\.|[^"\\])*+)"|([^\s,]*)))?')
_LONGEST_HEADER = 4_000


def bearer_challenge(headers: Message) -> dict[str, str]:
    """The parameters of the Bearer challenge, which may stand among others in one header or in several."""
    parameters: dict[str, str] = {}
    scheme = ""
    text = ", ".join(headers.get_all("WWW-Authenticate", ()))[:_LONGEST_HEADER]
    for found in _SCHEME_OR_PARAMETER.finditer(text):
        name, quoted, bare = found[1].lower(), found[2], found[3]
        if quoted is None and bare is None:
            scheme = name
        elif scheme == "bearer":
            parameters.setdefault(name, bare or re.sub(r"\\(.)", r"\1", quoted or ""))
    return parameters


def scopes_in(challenge: dict[str, str]) -> list[str]:
    return [scope for scope in challenge.get("scope", "").split() if re.fullmatch(SCOPE_PATTERN, scope)]


def scopes_lacking(status: int, headers: Message) -> list[str] | None:
    """Where a request was refused for its token's scopes: those that it needs, if the server names them."""
    if status != 403:
        return None
    challenge = bearer_challenge(headers)
    return scopes_in(challenge) if challenge.get("error") == "insufficient_scope" else None
