"""An OpenAPI document from declared routes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypedDict, get_type_hints, is_typeddict

from toolstash.api.routing import Route
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.model_schemas import schema_of, schemas_by_name
from toolstash.reply_models import Problem
from toolstash.services.auth.principal import LABEL_PATTERN

_SCHEMAS = "#/components/schemas/"


class Anything(TypedDict):
    pass


def document(title: str, routes: Iterable[Route]) -> JsonObject:
    described = [route for route in routes if route.summary]
    models: list[type] = [Problem, *(route.body for route in described if route.body)]
    models += [model for route in described for model in _replies(route).values() if model]
    paths: JsonObject = {}
    for route in described:
        path = re.sub(r"<(\w+)>", r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": "1"},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": schemas_by_name(models, _SCHEMAS),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route) -> JsonObject:
    def content(model: type, media_type: str = "application/json") -> JsonObject:
        return {"content": {media_type: {"schema": {"$ref": _SCHEMAS + model.__name__}}}}

    responses: JsonObject = {}
    for status, model in _replies(route).items():
        responses[str(status)] = {"description": model.__name__ if model else "No content"}
        if model:
            responses[str(status)] |= content(model)
    refusal = content(Problem, "application/problem+json")
    return {
        "summary": route.summary,
        **({} if route.needs_key else {"security": []}),
        "parameters": list(_parameters(route)),
        **({"requestBody": content(route.body) | {"required": _needs_body(route)}} if route.body else {}),
        "responses": {
            **responses,
            "4XX": {"description": "Refused; nothing has changed", **refusal},
            "503": {"description": "The store is unavailable; no tool was run", **refusal},
        },
    }


def _replies(route: Route) -> Mapping[int, type | None]:
    if route.replies:
        return route.replies
    returned = get_type_hints(route.action)["return"]
    return {route.status: returned if is_typeddict(returned) else Anything}


def _needs_body(route: Route) -> bool:
    schema = schema_of(route.body) if route.body else {}
    return route.method == "PUT" or "required" in schema or "minProperties" in schema


def _parameters(route: Route) -> Iterator[JsonObject]:
    for name in re.findall(r"<(\w+)>", route.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    for name, schema in (schema_of(route.query)["properties"] if route.query else {}).items():
        # A query leaves a field out where JSON would say null.
        schema = schema.get("anyOf", [schema])[0] | {"description": schema.get("description", "")}
        yield {"name": name, "in": "query", "schema": schema}
    for name in route.headers:
        pattern = {} if name.startswith("If-") else {"pattern": LABEL_PATTERN}
        required = name in route.required_headers
        yield {"name": name, "in": "header", "required": required, "schema": {"type": "string", **pattern}}
