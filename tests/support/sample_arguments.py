"""Arguments for a tool that fit its schema, made from the schema alone, as a model would make them."""

import re

import jsonschema_rs

_BY_FORMAT = {
    "date-time": "2026-01-02T03:04:05Z",
    "date": "2026-01-02",
    "uri": "https://shop.example/a",
    "url": "https://shop.example/a",
    "email": "a@shop.example",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "byte": "YWJj",
}
# Needs escaping everywhere, and looks like a template.
_AWKWARD = "a b&c={d}"
_OPTIONAL_DEPTH = 2


def sample_arguments(schema):
    """With as many optional members as will fit. None if nothing that is tried fits."""
    validator = jsonschema_rs.validator_for(schema)
    arguments = _value(schema, schema, _OPTIONAL_DEPTH)
    if not validator.is_valid(arguments):
        return None
    for name, member in schema.get("properties", {}).items():
        if validator.is_valid(fuller := arguments | {name: _value(member, schema, 1)}):
            arguments = fuller
    return arguments


def _value(schema, root, depth):
    if "$ref" in schema:
        return _value(root["$defs"][schema["$ref"].rpartition("/")[2]], root, depth)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    branches = [each for each in schema.get("anyOf", []) if each.get("type") != "null"][:1]
    if parts := [*branches, *schema.get("allOf", [])]:
        merged = {key: value for key, value in schema.items() if key not in ("anyOf", "allOf")}
        for part in parts:
            part = root["$defs"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part
            shared = {
                "properties": merged.get("properties", {}) | part.get("properties", {}),
                "required": [*merged.get("required", []), *part.get("required", [])],
            }
            merged = merged | part | {key: value for key, value in shared.items() if value}
        return _value(merged, root, depth)
    types = schema.get("type", "object" if "properties" in schema else "string")
    match types if isinstance(types, str) else next((each for each in types if each != "null"), "null"):
        case "object":
            members = schema.get("properties", {})
            names = [*schema.get("required", []), *(members if depth < _OPTIONAL_DEPTH else ())]
            return {name: _value(members.get(name, {}), root, depth + 1) for name in names}
        case "array":
            count = max(schema.get("minItems", 0), 1 if schema.get("uniqueItems") else 2)
            count = min(count if depth < 6 else 0, schema.get("maxItems", count))
            return [_value(schema.get("items", {}), root, depth + 1) for _ in range(count)]
        case "integer" | "number":
            return min(max(schema.get("minimum", 1), 1), schema.get("maximum", 10**9))
        case "string":
            return _text(schema)
        case other:
            return {"boolean": True, "null": None}[other]


def _text(schema):
    if "base64" in schema.get("description", ""):
        return _BY_FORMAT["byte"]
    choices = [_BY_FORMAT.get(schema.get("format"), _AWKWARD), *schema.get("examples", []), "1", "abc"]
    text = next((each for each in choices if re.search(schema.get("pattern", ""), each)), "")
    return text.ljust(schema.get("minLength", 0), "1")[: schema.get("maxLength")]
