"""An OpenID provider whose access tokens act as agent keys."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from toolstash.definitions.base import Model, Name, Text, doc
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import DEFAULT


class Claim(Model):
    claim: Annotated[Text, doc("The name of a claim in the token.")]


class SignIn(Model):
    issuer: Annotated[str, doc("Exactly as in a token's `iss`.")]
    audience: Annotated[Text | None, doc("Must be in a token's `aud`.")] = None
    clients: Annotated[
        Annotated[list[Text], Meta(min_length=1)] | None,
        doc("The IDs of the only clients whose tokens are accepted."),
    ] = None
    scopes: Annotated[list[str], doc("A token must have them all.")] = []
    request_scopes: Annotated[
        list[str] | None, doc("What clients are told to ask for, where that differs from `scopes`.")
    ] = None
    environment: Annotated[Name | None, doc("The agent's first, if left out.")] = None
    account: Text | Claim = DEFAULT
    person: Annotated[Claim, doc("The person is NAME:VALUE; by default of `sub`.")] = Claim(claim="sub")
    tools: Annotated[list[str] | None, doc("Globs for the only tools that it may call.")] = None
    same_people: Annotated[
        bool, doc("Lets this edit change `issuer` or `person`: every ID still means the same person.")
    ] = False

    @property
    def scopes_to_ask_for(self) -> list[str]:
        return self.scopes if self.request_scopes is None else self.request_scopes


def with_same_people(document: JsonObject, same_people: bool) -> JsonObject:
    """A definition in which every sign-in says `same_people`, or none does.

    It speaks for one edit, so it is never stored: a stored one would be sent back with every later edit.
    """
    if "sign_in" not in document:
        return document
    sign_ins = {name: dict(sign_in) for name, sign_in in document["sign_in"].items()}
    for sign_in in sign_ins.values():
        sign_in.pop("same_people", None)
        if same_people:
            sign_in["same_people"] = True
    return {**document, "sign_in": sign_ins}


def is_secure_url(url: str) -> bool:
    """Whether an issuer's keys may be fetched from it: whoever could alter those could sign in as anyone."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if re.fullmatch(r"127(\.\d{1,3}){3}|::1|localhost", parts.hostname or ""):
        return parts.scheme in ("http", "https")
    return parts.scheme == "https" and bool(parts.hostname)
