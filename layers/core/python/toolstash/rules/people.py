"""Whom a sign-in's people are. `staff:1` is one person only while `staff` keeps its issuer and its claim."""

from collections.abc import Iterator, Mapping
from typing import TypedDict

from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.sign_in import SignIn


class People(TypedDict):
    """Who names a sign-in's people, and in which claim."""

    issuer: str
    claim: str


def people_in(document: JsonObject) -> dict[str, People]:
    """By sign-in. It reads the document, so that it works for one that this release can't run."""
    return {
        name: People(issuer=sign_in["issuer"], claim=sign_in.get("person", {}).get("claim", "sub"))
        for name, sign_in in document.get("sign_in", {}).items()
    }


def mix_ups(known: Mapping[str, People], sign_ins: Mapping[str, SignIn]) -> Iterator[Finding]:
    """The sign-ins that would give one person's results and secrets to another."""
    for name, sign_in in sign_ins.items():
        if name not in known or sign_in.same_people:
            continue
        issuer, claim = known[name]["issuer"], known[name]["claim"]
        if sign_in.issuer != issuer:
            yield Finding(("sign_in", name, "issuer"), _refusal(name, f"the issuer {issuer}"))
        elif sign_in.person.claim != claim:
            yield Finding(("sign_in", name, "person", "claim"), _refusal(name, f"the claim `{claim}`"))


def _refusal(name: str, source: str) -> str:
    return (
        f"the people of `{name}` were named by {source}, so a stranger with the same ID would get their "
        f"results and secrets. Give this sign-in a new name, such as `{name}_2`; or, if every ID still "
        "means the same person, say `same_people: true`"
    )
