"""The JSON Schemas of models: for editors, OpenAPI and the builder's tools."""

from collections.abc import Collection
from pkgutil import resolve_name

from msgspec.json import schema_components

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.subschemas import rewritten


def schema_of(model: type) -> JsonObject:
    others = schemas_by_name([model], "#/$defs/")
    own: JsonObject = others.pop(model.__name__)
    return own | ({"$defs": others} if others else {})


def schemas_by_name(models: Collection[type], where: str) -> JsonObject:
    """Of these and of the models in them, which refer to each other as kept at `where`."""
    _, generated = schema_components(models, ref_template=where + "{name}")
    for model in models:
        generated[model.__name__] |= getattr(model, "schema_keywords", {})
    described: JsonObject = {}

    def finished(schema: JsonObject) -> JsonObject:
        if others := [resolve_name(name) for name in schema.pop("describedAs", ())]:
            described.update(schemas_by_name(others, where))
            schema |= {"type": "object", "anyOf": [{"$ref": where + each.__name__} for each in others]}
        if "pattern" in schema:
            # Only Python knows it.
            schema["pattern"] = schema["pattern"].replace(r"\Z", "$")
        if "enum" in schema and all(isinstance(choice, str) for choice in schema["enum"]):
            # Some models' APIs refuse an enum without one.
            schema["type"] = "string"
        return {word: member for word, member in schema.items() if (word, member) != ("required", [])}

    return {name: rewritten(schema, finished) for name, schema in generated.items()} | described
