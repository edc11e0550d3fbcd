"""A document's security schemes: where each puts its credential."""

import re
from contextlib import suppress
from dataclasses import dataclass

from toolstash.definitions.base import HEADER_NAME_PATTERN
from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.openapi.document import Document, Unusable, object_at, text_at

# What goes before the key, in an Authorization header that a document can only describe in prose.
_WORDS = "token|bot|apikey|api-key|key|basic|jwt|ssws|oauth"
_PREFIX = re.compile(
    rf"""["'`]({_WORDS}) ?["'`]|(?:["'`]|authorization: ?)({_WORDS}) [<{{\[$]""", re.IGNORECASE
)


@dataclass(frozen=True)
class Scheme:
    # header, query, cookie or basic
    location: str
    field: str
    prefix: str = ""

    @property
    def purpose(self) -> str:
        return "token" if self.field.lower() in ("authorization", "access_token") else self.field


def declared_schemes(document: Document) -> dict[str, JsonObject]:
    root, declared = document.root, {}
    both = object_at(root, "securityDefinitions") | object_at(
        object_at(root, "components"), "securitySchemes"
    )
    for key, scheme in both.items():
        with suppress(Unusable):
            declared[key] = {"key": key} | document.resolved(scheme)
    return declared


def scheme_of(declared: JsonObject) -> Scheme | None:
    """None for one that a fixed secret can't satisfy."""
    kind, word = text_at(declared, "type").lower(), text_at(declared, "scheme").lower()
    location, field = text_at(declared, "in"), text_at(declared, "name")
    if kind == "basic" or (kind, word) == ("http", "basic"):
        return Scheme("basic", "")
    if kind in ("oauth2", "openidconnect") or (kind == "http" and word in ("bearer", "")):
        return Scheme("header", "Authorization", "Bearer ")
    # The others are answers to a challenge, or signatures.
    if kind == "http" and re.fullmatch(_WORDS, word) and word != "oauth":
        return Scheme("header", "Authorization", f"{text_at(declared, 'scheme')} ")
    if kind != "apikey" or location not in ("header", "query", "cookie"):
        return None
    if (location, field.lower()) == ("header", "authorization"):
        return Scheme(
            "header", "Authorization", prefix_in(f"{declared['key']} {text_at(declared, 'description')}")
        )
    return Scheme(location, field) if re.fullmatch(HEADER_NAME_PATTERN, field) else None


def prefix_in(prose: str) -> str:
    if "bearer" in prose.lower():
        return "Bearer "
    return f"{found[1] or found[2]} " if (found := _PREFIX.search(prose)) else ""
