"""The parts of a request that an argument can fill, and how each is written on the wire."""

from dataclasses import dataclass

from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.openapi.document import text_at

_DELIMITED = {"spaceDelimited": "space", "pipeDelimited": "pipe", "tabDelimited": "tab"}


@dataclass(frozen=True, eq=False)
class Field:
    # path, query, header, cookie or body
    location: str
    # As the API spells it.
    name: str
    schema: JsonObject
    is_required: bool
    # One of `http.styles`, or in a path what surrounds the name in its RFC 6570 expression, such as `.{}*`.
    style: str | None = None

    @property
    def description(self) -> str:
        return text_at(self.schema, "description")


def style_of(encoding: JsonObject, types: set[str]) -> str | None:
    """For a query or a form. None is for what needs no style, and for an array that repeats its name."""
    if types.isdisjoint(("array", "object")):
        return None
    style = text_at(encoding, "style") or "form"
    if style == "deepObject":
        return "brackets"
    if encoding.get("explode", style == "form") is False:
        return _DELIMITED.get(style, "comma")
    return "repeat" if "object" in types else None


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()
