"""What only a file's text shows: numbers that reading it would change, and guesses of an earlier import."""

import re
from collections.abc import Iterator
from decimal import Decimal

from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.effects import says_it_writes
from toolstash.definitions.findings import Finding
from toolstash.definitions.includes import globs_in, keys_laid_over
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.wording import shorten
from toolstash.definitions.yamltext import YamlDocument, dump_yaml

_LEADING_ZERO = re.compile(r"[-+]?0[0-9]")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def changed_numbers(document: YamlDocument) -> Iterator[Finding]:
    """No value may lose digits. One that is sent must keep its spelling too, as it may go as text."""
    for place, text, value in document.numbers():
        if text == repr(value) or _is_bound(place):
            continue
        is_rounded = not text.startswith(("0x", "0o")) and Decimal(text) != Decimal(repr(value))
        if is_rounded or _LEADING_ZERO.match(text) or (_is_sent(place) and text != _as_exported(value)):
            read = shorten(repr(value))
            advice = f"put it in quotes to keep it as text, or write {read}"
            yield Finding(place, f"{shorten(text)} would be read as {read}; {advice}")


def _is_bound(place: Place) -> bool:
    """A schema's bound goes to no tool, and real documents write pi there with all its digits."""
    return place[2:3] == ("parameters",) and place[-1] in _BOUNDS


def _is_sent(place: Place) -> bool:
    match place:
        case (
            ("environments", *_)
            | ("upstreams", _, "headers" | "env", *_)
            | ("jwts", _, "claims" | "headers", *_)
        ):
            return True
        case ("tools", _, "http" | "mcp", field, *_):
            return field != "paginate"
    return False


def _as_exported(number: Json) -> str:
    return dump_yaml(number).split()[0]


def writes_imported_as_reads(agent: Agent, imported: JsonObject, own: JsonObject) -> Iterator[Finding]:
    """0.2.0 imported more tools as reads. A `read_only` in the agent file itself is its owner's word."""
    for name, written in imported.get("tools", {}).items():
        tool = agent.tools.get(name)
        if not (tool and (tool.http or tool.mcp) and tool.read_only is True and written.get("read_only")):
            continue
        settings = own.get("tools", {})
        keys = keys_laid_over(name, settings, globs_in(settings))
        is_confirmed = any("read_only" in (settings[key] or ()) for key in keys)
        if not is_confirmed and says_it_writes(_telling_name(name, written), written.get("description", "")):
            risk = "a hit skips it" if tool.reuse else "its calls drop no stored result"
            yield Finding(
                ("tools", name, "read_only"),
                f"was imported as a read, so {risk}, but its name or description says that it changes "
                "something; import again, or say `read_only: true` in the agent file if it changes nothing",
            )


def _telling_name(name: str, written: JsonObject) -> str:
    """Where a name was made of a method and a path, as `get_users_by_id` is, the method says nothing."""
    method, *words = name.split("_")
    path = re.sub(r"^\w+://[^/]*|\{[^}]*\}|\?.*", " ", written.get("http", {}).get("url", ""))
    words_of_path = set(re.findall("[A-Za-z0-9]+", path))
    is_made = method == "get" and words_of_path and words_of_path.issubset(words)
    return " ".join(words) if is_made else name
