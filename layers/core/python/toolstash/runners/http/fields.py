"""Writes JSON values as the fields of a query or a form."""

from collections.abc import Iterator

from toolstash.definitions.jsontext import Json, JsonObject, as_text


def form_fields(members: JsonObject) -> list[tuple[str, str]]:
    """Nesting is written as `items[0][price]`, and null as an empty value."""
    return [
        (name, "" if value is None else as_text(value))
        for key, member in members.items()
        for name, value in _flattened(key, member)
    ]


def query_fields(members: JsonObject) -> list[tuple[str, str]]:
    """As in a form, except that a flat array repeats its name, and null is left out."""
    fields: list[tuple[str, Json]] = []
    for key, member in members.items():
        is_flat_array = isinstance(member, list) and not any(isinstance(each, dict | list) for each in member)
        fields += [(key, each) for each in member] if is_flat_array else _flattened(key, member)
    return [(name, as_text(value)) for name, value in fields if value is not None]


def _flattened(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}[{key}]", member)
    else:
        yield name, value
