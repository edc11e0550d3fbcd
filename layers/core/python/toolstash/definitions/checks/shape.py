"""Whether a document has the fields and types of an agent file, said in the file's terms."""

import math
from collections.abc import Iterator

from toolstash.definitions import limits
from toolstash.definitions.base import NAME_PATTERN, Place
from toolstash.definitions.checks.languages import check_parameters
from toolstash.definitions.checks.names import hint
from toolstash.definitions.faults import Fault, faults
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, depth
from toolstash.definitions.models import AgentDefinition
from toolstash.definitions.wording import closest, kind_of, preview, shorten

_STAND_IN = {"code": {"source": ""}}
_LARGEST_INTEGER = 10**1000
_NAME_RULE = "a name has 1 to 64 letters, digits, _ or -, and starts with a letter or _"


def read_definition(document: Json) -> tuple[AgentDefinition, list[Finding]]:
    """The definition with a stand-in for each misshapen tool, so that the rest can still be checked."""
    if not isinstance(document, dict):
        raise Invalid(
            [Finding((), f"a definition is an object with `agent` and `tools`, not {kind_of(document)}")]
        )
    if depth(document) > limits.ARGUMENT_DEPTH:
        raise Invalid([Finding((), f"the definition is nested over {limits.ARGUMENT_DEPTH} levels deep")])
    if findings := list(_beyond_json(document, ())):
        raise Invalid(findings)
    findings = [*_against_models(document), *_broken_parameters(document)]
    if not all(len(finding.place) > 2 and finding.place[0] == "tools" for finding in findings):
        raise Invalid(findings)
    stand_ins = {finding.place[1]: _STAND_IN for finding in findings}
    mended = {**document, "tools": document["tools"] | stand_ins} if stand_ins else document
    return AgentDefinition.read(mended), findings


def _beyond_json(value: Json, place: Place) -> Iterator[Finding]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from list(_beyond_json(key, place)) or _beyond_json(member, (*place, key))
    elif isinstance(value, str) and value.encode(errors="replace").decode() != value:
        yield Finding(place, "holds half of a surrogate pair, which is not a character")
    elif isinstance(value, float) and not math.isfinite(value):
        yield Finding(place, f"{value} is not a JSON number")
    elif isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        yield Finding(place, "is too large a number")


def _broken_parameters(document: Json) -> Iterator[Finding]:
    tools = document.get("tools")
    for name, tool in tools.items() if isinstance(tools, dict) else ():
        if isinstance(tool, dict) and isinstance(schema := tool.get("parameters"), dict) and schema:
            yield from check_parameters(schema, ("tools", name, "parameters"))


def _against_models(document: Json) -> list[Finding]:
    found = list(faults(AgentDefinition, document))
    meant = {_field_meant(fault) for fault in found if fault.rule == "unknown"}
    found = [fault for fault in found if fault.rule != "missing" or fault.place not in meant]
    return list(dict.fromkeys(map(_finding, found)))


def _finding(fault: Fault) -> Finding:
    match fault.place:
        case _ if fault.is_of_key:
            is_name = fault.rule == "pattern"
            return Finding(fault.place, f"is not a valid name: {_NAME_RULE}" if is_name else _message(fault))
        case ("sign_in", _, "account", *_):
            return Finding(fault.place[:3], "must be a string, or a claim such as {claim: org_id}")
        case ("tools", _, "http", "paginate", "next"):
            return Finding(fault.place, "must be link, or an object with `cursor` and `parameter`")
    return Finding(fault.place, _message(fault))


def _message(fault: Fault) -> str:
    """The fault's own words, with the value and the advice that only an agent file allows."""
    place, wanted, given = fault.place, fault.wanted, fault.given
    match fault.rule:
        case "unknown" if place == ("include",):
            return "is only for agent files; send the whole definition, as `toolstash apply` does"
        case "unknown" if len(place) == 1 and closest(str(place[0]), ["include"]):
            return f'{fault.message}; did you mean "include"?'
        case "unknown":
            return fault.message + hint(str(place[-1]), wanted)
        case "choice" if isinstance(given, str) and (match := closest(given, wanted)):
            return f"can't be {preview(given)}; did you mean {preview(match)}?"
        case ">=" if place[-2:] == ("reuse", "ttl"):
            return f"{fault.message} (got {preview(given)}); to turn reuse off, leave `reuse` out"
        case "choice" | ">=" | "<=":
            return f"{fault.message} (got {preview(given)})"
        case "length <=":
            return f"{fault.message} (got {len(given)})"
        case "pattern" if wanted == NAME_PATTERN:
            return f"{preview(given)} is not a valid name: {_NAME_RULE}"
        case "pattern" if place[-1] == "id":
            return "must be a UUID in lower case; leave it out to have one made"
        case "pattern" if not given.strip():
            return "can't be empty"
        case "type":
            return _wrong_type(fault)
        case "other":
            return shorten(fault.message.lower())
    return fault.message


def _wrong_type(fault: Fault) -> str:
    given = fault.given
    message = f"{fault.message} (got {'nothing' if given is None else preview(given)})"
    # In YAML, an unquoted {name} is an object with one empty member.
    looks_unquoted = isinstance(given, dict) and list(given.values()) == [None]
    if str in fault.wanted and (looks_unquoted or isinstance(given, int | float)):
        return f"{message}; put it in quotes"
    return message


def _field_meant(unknown: Fault) -> Place:
    return (*unknown.place[:-1], closest(str(unknown.place[-1]), unknown.wanted) or "")
