"""An operation's request body: which of its media types to send, and from which arguments."""

from dataclasses import dataclass, replace

from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.openapi.document import Unusable, as_object, object_at, text_at, texts_at
from toolstash.importers.openapi.fields import Field, essence, is_json, style_of
from toolstash.importers.openapi.keywords import ANNOTATIONS, described
from toolstash.importers.openapi.operations import Operation
from toolstash.importers.openapi.schemas import Schemas
from toolstash.importers.openapi.swagger import FORM, MULTIPART

_JSON = "application/json"
_PREFERENCE = ("body", "form", "multipart", "text", "binary")
_TEXTS = ("xml", "yaml", "ndjson", "jsonl", "jsonlines", "graphql", "sql", "javascript", "jwt", "query")
_OF_A_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "minProperties", *ANNOTATIONS}
_ANY_FIELDS = {
    "form": "The form's fields, by name.",
    "multipart": "The form's fields, by name. A file is an object with `name`, and `text` or `base64`.",
}
_FILE: JsonObject = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The file's name."},
        "media_type": {"type": "string"},
        "text": {"type": "string", "description": "Its content, if that is text."},
        "base64": {"type": "string", "description": "Or else its content in base64."},
    },
    "required": ["name"],
    "anyOf": [{"required": ["text"]}, {"required": ["base64"]}],
}


@dataclass(frozen=True)
class Body:
    # The field of `http` that sends it.
    setting: str
    # None where that field sets the right one itself.
    media_type: str | None
    fields: list[Field]
    # Its one field is all of it.
    is_whole: bool = False


def body_of(operation: Operation, schemas: Schemas) -> Body | None:
    request = operation.request_body
    content = {name: as_object(media) for name, media in object_at(request, "content").items()}
    if not content:
        return None
    media_type = min(content, key=lambda name: _rank(name, content[name], schemas))
    schema = schemas.opened(content[media_type].get("schema"))
    setting = _setting(media_type, schema)
    label = _label(media_type, setting)
    is_required = request.get("required") is True
    if setting in ("text", "binary"):
        schema = _raw(schema, setting, media_type)
    elif _can_be_spread(schema, setting, request):
        fields = [_member(name, schema, setting, content[media_type], schemas) for name in _names(schema)]
        return Body(setting, label, fields) if fields or operation.method not in ("GET", "HEAD") else None
    elif setting != "body":
        is_object = schemas.types_of(schema) <= {"object"}
        schema = described({"type": "object"} | (schema if is_object else {}), _ANY_FIELDS[setting])
    if operation.method in ("GET", "HEAD") and not is_required and not schema.keys() - {"type", *ANNOTATIONS}:
        return None
    if (purpose := text_at(request, "description")) != text_at(schema, "description"):
        schema = described(schema, purpose)
    return Body(setting, label, [Field("body", "body", schema, is_required)], is_whole=True)


def _rank(media_type: str, media: JsonObject, schemas: Schemas) -> tuple[int, bool, bool]:
    try:
        schema = schemas.opened(media.get("schema"))
    except Unusable:
        return len(_PREFERENCE), False, False
    # Kubernetes and its like give one schema, an object, for every kind of patch.
    is_wrong_patch = "json-patch" in media_type and "array" not in texts_at(schema, "type")
    return _PREFERENCE.index(_setting(media_type, schema)), is_wrong_patch, essence(media_type) != _JSON


def _setting(media_type: str, schema: JsonObject) -> str:
    kind = essence(media_type)
    if kind in (FORM, MULTIPART):
        is_text = kind == FORM and schema.get("type") == "string"
        return "text" if is_text else "form" if kind == FORM else "multipart"
    if kind.startswith("multipart/"):
        return "binary"
    if is_json(kind):
        return "text" if schema.get("format") == "binary" else "body"
    if kind.startswith("text/") or kind.endswith(_TEXTS):
        return "text"
    return "body" if kind in ("*/*", "application/*") and not _is_file(schema) else "binary"


def _label(media_type: str, setting: str) -> str | None:
    if essence(media_type).startswith("multipart/") and setting != "multipart":
        raise Unusable(f"its body is {essence(media_type)}, which can't be sent")
    if setting in ("form", "multipart") or (setting == "body" and media_type == _JSON):
        return None
    if "*" in essence(media_type):
        return {"text": "text/plain", "binary": "application/octet-stream"}.get(setting)
    return media_type


def _raw(schema: JsonObject, setting: str, media_type: str) -> JsonObject:
    form = f"{essence(media_type)}, {'in base64' if setting == 'binary' else 'as text'}"
    return described({"type": "string"}, text_at(schema, "description"), f"The request's body: {form}.")


def _can_be_spread(schema: JsonObject, setting: str, request: JsonObject) -> bool:
    """Whether its properties can be arguments of their own, with nothing lost that the API would take."""
    is_closed = schema.get("additionalProperties") is False
    if not ("properties" in schema or is_closed) or not set(texts_at(schema, "type")) <= {"object", "null"}:
        return False
    if setting != "body":
        return "anyOf" not in schema or bool(schema.get("properties"))
    # Where a body is optional and some of its members aren't, leaving it out must stay possible.
    may_be_absent = request.get("required") is False and "required" in schema
    return schema.keys() <= _OF_A_PLAIN_OBJECT and not (may_be_absent or schema.get("additionalProperties"))


def _names(schema: JsonObject) -> list[str]:
    return list(dict.fromkeys([*schema.get("properties", ()), *schema.get("required", ())]))


def _member(name: str, whole: JsonObject, setting: str, media: JsonObject, schemas: Schemas) -> Field:
    schema = whole.get("properties", {}).get(name, {})
    field = Field("body", name, schema, name in whole.get("required", ()))
    if setting == "body":
        return field
    if setting == "multipart" and (files := _as_files(schema, schemas)):
        return replace(field, schema=described(files, field.description or "A file."))
    encoding = object_at(object_at(media, "encoding"), name)
    types = schemas.types_of(schema)
    # Where no style is given, an object is JSON. In multipart, that needs no saying.
    is_styled = not encoding.keys().isdisjoint(("style", "explode"))
    if not is_styled and ("object" in types or is_json(text_at(encoding, "contentType"))):
        return field if setting == "multipart" and "array" not in types else replace(field, style="json")
    return replace(field, style=style_of(encoding, types))


def _as_files(schema: JsonObject, schemas: Schemas) -> JsonObject | None:
    schema = schemas.followed(schema)
    for each in map(schemas.followed, (schema, *schema.get("anyOf", ()), *schema.get("allOf", ()))):
        if _is_file(each):
            return _FILE
        if _is_file(schemas.followed(each.get("items", {}))):
            return {"type": "array", "items": _FILE}
    return None


def _is_file(schema: JsonObject) -> bool:
    is_raw = "contentMediaType" in schema and "contentEncoding" not in schema
    return schema.get("format") in ("binary", "file") or (is_raw and not is_json(schema["contentMediaType"]))
