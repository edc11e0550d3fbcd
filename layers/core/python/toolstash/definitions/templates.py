"""Templates: text with `{arguments}` and `${kind:references}` in it.

A template is parsed into parts before any value is known, so no value can ever be read as a template.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

from msgspec import Struct

from toolstash.definitions import graphql
from toolstash.definitions.base import UUID_PATTERN
from toolstash.definitions.jsontext import Json, as_text


class Argument(Struct, frozen=True):
    name: str
    # Where it stands, if the template is a GraphQL document.
    in_graphql: graphql.Position | None = None


class Expression(Struct, frozen=True):
    """An RFC 6570 expression in a URL, without its braces."""

    text: str

    @property
    def names(self) -> list[str]:
        return [re.sub(r"(\*|:\d+)$", "", name) for name in self.text.lstrip("+#./;?&").split(",")]


class Reference(Struct, frozen=True):
    kind: str
    name: str
    pointer: str = ""


Part: TypeAlias = str | Argument | Expression | Reference

_TOKEN = re.compile(r"\\\{|\$\{(?P<kind>[A-Za-z]+):(?P<target>[^{}]*)\}|\{(?P<inner>[^{}]*)\}")
_CACHE_ID = re.compile(f"({UUID_PATTERN})(/.*)?", re.DOTALL | re.IGNORECASE)
_CACHE_ID_IN_URL = re.compile(
    f"(?<==){UUID_PATTERN}(?:/[^&#{{}}]*)?(?=[&#{{]|$)|(?<=/){UUID_PATTERN}(?=[/?#{{]|$)", re.IGNORECASE
)


def cache_id_reference(text: str, cache_ids: Collection[str]) -> Reference | None:
    """The reference that `<id>` or `<id>/json/pointer` stands for, if the ID is one of these."""
    match = _CACHE_ID.fullmatch(text)
    if match and match[1].lower() in cache_ids:
        return Reference("cache", match[1].lower(), match[2] or "")
    return None


def literal(text: str) -> str:
    """The template that gives exactly this text. In a URL, percent-encode it instead."""
    return text.replace("{", "\\{")


class Templates(Struct, frozen=True):
    """Reads the templates of one tool or JWT."""

    parameters: Collection[str]
    cache_ids: Collection[str]

    def parse(self, text: str) -> list[Part]:
        reference = cache_id_reference(text, self.cache_ids)
        return [reference] if reference else list(self._parts(text, in_url=False))

    def parse_url(self, text: str) -> list[Part]:
        """In a URL all braces are expressions, and a cache's ID may be a query value or a segment."""
        if reference := cache_id_reference(text, self.cache_ids):
            return [reference]
        return list(self._parts(_CACHE_ID_IN_URL.sub(self._spelled_out, text), in_url=True))

    def _spelled_out(self, match: re.Match[str]) -> str:
        reference = cache_id_reference(match[0], self.cache_ids)
        return f"${{cache:{reference.name}{reference.pointer}}}" if reference else match[0]

    def _parts(self, text: str, in_url: bool) -> Iterator[Part]:
        position, in_graphql = 0, graphql.positions(text)
        for match in _TOKEN.finditer(text):
            if position < match.start():
                yield text[position : match.start()]
            position = match.end()
            if match["kind"]:
                name, slash, pointer = match["target"].partition("/")
                yield Reference(match["kind"], name, slash + pointer)
            elif match["inner"] is None:
                yield "{"
            elif in_url:
                yield Expression(match["inner"])
            elif match["inner"] in self.parameters and in_graphql.get(match.start()) != "selection":
                yield Argument(match["inner"], in_graphql.get(match.start()))
            else:
                yield match[0]
        if position < len(text):
            yield text[position:]


class _Absent:
    """What a template gives when it is exactly an argument that the caller left out."""


ABSENT = _Absent()


class Expander(Struct, frozen=True):
    """Fills templates with one call's arguments and the values of its references."""

    templates: Templates
    arguments: Mapping[str, Json]
    references: Mapping[Reference, Json]

    def value(self, template: Json) -> Json:
        """Expand every string in a JSON value. One that is a single part keeps that part's type."""
        if isinstance(template, dict):
            members = {key: self.value(member) for key, member in template.items()}
            return {key: member for key, member in members.items() if member is not ABSENT}
        if isinstance(template, list):
            return [member for member in map(self.value, template) if member is not ABSENT]
        if not isinstance(template, str):
            return template
        values = [self.part(part) for part in self.templates.parse(template)]
        if len(values) == 1:
            return values[0]
        return "".join(as_text(value) for value in values if value is not ABSENT)

    def text(self, template: str) -> str:
        value = self.value(template)
        return "" if value is ABSENT else as_text(value)

    def part(self, part: Part) -> Json:
        if isinstance(part, Argument):
            value = self.arguments.get(part.name, ABSENT)
            return (
                graphql.escaped(value, part.in_graphql) if part.in_graphql and value is not ABSENT else value
            )
        return self.references[part] if isinstance(part, Reference) else part
