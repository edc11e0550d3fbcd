"""A document's operations, each in OpenAPI 3's terms and with what it inherits from its path."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from toolstash.definitions.jsontext import Json, JsonObject, as_text
from toolstash.definitions.wording import kind_of, preview
from toolstash.importers.offers import Skipped
from toolstash.importers.openapi import swagger
from toolstash.importers.openapi.document import (
    Document,
    Unusable,
    as_object,
    list_at,
    object_at,
    text_at,
    texts_at,
)

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")
_LOCATIONS = ("path", "query", "header", "cookie", "body", "formData")
_LONGEST_DESCRIPTION = 2000


@dataclass(frozen=True)
class Operation:
    name: str
    # Without an `operationId`, the name is made of the method and the path.
    has_id: bool
    method: str
    path: str
    description: str
    tags: tuple[str, ...]
    # Each has a `name` and an `in`.
    parameters: list[JsonObject]
    request_body: JsonObject
    # Empty where the document's own apply.
    servers: list[Json]
    # Alternatives, each the names of the schemes that are needed together.
    security: list[tuple[str, ...]]
    # By scheme, the OAuth scopes of the first alternative that names it.
    scopes: dict[str, list[str]]


def read_operations(document: Document) -> Iterator[Operation | Skipped]:
    paths = object_at(document.root, "paths") | object_at(document.root, "x-ms-paths")
    for path in (path for path in paths if not path.startswith("x-")):
        try:
            item = document.resolved(paths[path])
        except Unusable as reason:
            yield Skipped(_derived_name("", path), str(reason))
            continue
        for method in (key for key in item if key.lower() in _METHODS):
            try:
                yield _operation(document, path, method, item)
            except Unusable as reason:
                given = as_object(item[method])
                yield Skipped(_name(given, method, path), str(reason), tuple(texts_at(given, "tags")))


def _operation(document: Document, path: str, method: str, item: JsonObject) -> Operation:
    if not isinstance(item[method], dict):
        raise Unusable(f"it is {kind_of(item[method])}, not an operation")
    own = document.resolved(item[method])
    parameters = list((_parameters(document, item) | _parameters(document, own)).values())
    consumes = texts_at(own, "consumes") or texts_at(document.root, "consumes")
    parameters, body = swagger.upgraded(parameters, consumes, method.upper(), document.is_swagger)
    requirements = list_at(own if "security" in own else document.root, "security")
    return Operation(
        name=_name(own, method, path),
        has_id=bool(text_at(own, "operationId")),
        method=method.upper(),
        path=path,
        description=_description(item | own) or f"{method.upper()} {path}",
        tags=tuple(texts_at(own, "tags")),
        parameters=parameters,
        request_body=document.resolved(own.get("requestBody")) or body,
        servers=list_at(own, "servers") or list_at(item, "servers"),
        security=[tuple(each) for each in requirements if isinstance(each, dict) and each],
        scopes={key: texts_at(each, key) for each in map(as_object, reversed(requirements)) for key in each},
    )


def _parameters(document: Document, holder: JsonObject) -> dict[tuple[str, str], JsonObject]:
    if not isinstance(holder.get("parameters") or [], list):
        raise Unusable("its `parameters` are not a list")
    parameters = {}
    for parameter in map(document.resolved, list_at(holder, "parameters")):
        location = parameter.get("in")
        if parameter.get("name") == "" and location in ("query", "header"):
            continue  # A blank row, as documents that were exported from Postman have.
        if parameter.get("name") in (None, "") and location != "body":
            raise Unusable("a parameter has no name")
        name = as_text(parameter.get("name"))
        if location not in _LOCATIONS:
            raise Unusable(f"the parameter {preview(name)} is in {preview(location)}, where none can be sent")
        identity = {"header": name.lower(), "body": ""}.get(location, name)
        parameters[location, identity] = parameter | {"name": name}
    return parameters


def _name(operation: JsonObject, method: str, path: str) -> str:
    return text_at(operation, "operationId") or _derived_name(method, path)


def _derived_name(method: str, path: str) -> str:
    """Such as `get_users_by_id`."""
    return "_".join(re.findall(r"[^\W_]+", f"{method.lower()} {path.replace('{', ' by ')}"))


def _description(operation: JsonObject) -> str:
    summary, details = text_at(operation, "summary"), text_at(operation, "description")
    parts = [details] if details.startswith(summary) else [summary, details]
    text = ("Deprecated. " if operation.get("deprecated") is True else "") + "\n\n".join(filter(None, parts))
    return text.strip() if len(text) <= _LONGEST_DESCRIPTION else text[: _LONGEST_DESCRIPTION - 1] + "…"
