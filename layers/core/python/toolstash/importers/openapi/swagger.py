"""Swagger 2.0's parameters, put in OpenAPI 3's terms."""

from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.openapi.document import object_at, text_at, without

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def upgraded(
    parameters: list[JsonObject], consumes: list[str], method: str, is_swagger: bool
) -> tuple[list[JsonObject], JsonObject]:
    """The parameters that stay parameters, and the request body that the others make up.

    Documents of version 3 go through here too, since many were only half converted.
    """
    kept, fields, body = [], [], {}
    for parameter in parameters:
        if parameter["in"] == "body":
            body = _whole_body(parameter, consumes)
        elif parameter["in"] != "formData":
            kept.append(_with_schema(parameter, is_swagger))
        elif method in ("GET", "HEAD"):
            kept.append(_with_schema(parameter | {"in": "query"}, is_swagger))
        else:
            fields.append(_with_schema(parameter, is_swagger))
    return kept, body or _form_body(fields, consumes)


def _with_schema(parameter: JsonObject, is_swagger: bool) -> JsonObject:
    if "schema" not in parameter and "content" not in parameter:
        parameter = parameter | {"schema": without(parameter, "required", "description", "deprecated")}
    if not is_swagger:
        return parameter
    separator = text_at(parameter, "collectionFormat")
    return {"style": _STYLES.get(separator), "explode": separator in ("multi", "brackets")} | parameter


def _whole_body(parameter: JsonObject, consumes: list[str]) -> JsonObject:
    content = {media_type: {"schema": parameter.get("schema")} for media_type in consumes or ["*/*"]}
    return without(parameter, "schema") | {"content": content}


def _form_body(fields: list[JsonObject], consumes: list[str]) -> JsonObject:
    if not fields:
        return {}
    properties = {
        field["name"]: object_at(field, "schema") | {"description": text_at(field, "description")}
        for field in fields
    }
    required = [field["name"] for field in fields if field.get("required") is True]
    has_file = any(schema.get("type") == "file" for schema in properties.values())
    offered = [media_type.partition(";")[0] for media_type in consumes]
    media_type = MULTIPART if has_file or (MULTIPART in offered and FORM not in offered) else FORM
    schema = {"type": "object", "properties": properties, "required": required}
    return {
        "content": {media_type: {"schema": schema, "encoding": {field["name"]: field for field in fields}}}
    }
