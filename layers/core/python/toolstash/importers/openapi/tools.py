"""One operation as an `http` tool."""

from collections.abc import Iterator
from dataclasses import replace

from toolstash.definitions.jsontext import JsonObject, as_text, encode
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.definitions.templates import literal
from toolstash.definitions.wording import preview
from toolstash.importers.names import unused_name, valid_name
from toolstash.importers.offers import Candidate
from toolstash.importers.openapi.bodies import Body, body_of
from toolstash.importers.openapi.document import as_object, object_at, text_at, without
from toolstash.importers.openapi.fields import Field, is_json, style_of
from toolstash.importers.openapi.keywords import described
from toolstash.importers.openapi.operations import Operation
from toolstash.importers.openapi.paths import PathTemplate
from toolstash.importers.openapi.schemas import Schemas
from toolstash.importers.openapi.security import Security
from toolstash.importers.openapi.servers import Route
from toolstash.protocol.model_text import REFRESH

_SETTINGS = {"query": "query", "header": "headers", "cookie": "cookies"}
# Of two fields with one name, the earlier keeps it.
_PRECEDENCE = ("path", "query", "body", "header", "cookie")
_TRANSPORT_HEADERS = ("accept-encoding", "connection", "content-length", "host", "transfer-encoding")
# The extensions are GitHub's and Azure's.
_KEEPS_SLASHES = ("allowReserved", "x-multi-segment", "x-ms-skip-url-encoding")
_COMPARISONS = {"<=": "_lte", ">=": "_gte", "!=": "_ne", "<": "_lt", ">": "_gt"}


class ToolBuilder:
    def __init__(self, operation: Operation, route: Route, schemas: Schemas, security: Security) -> None:
        self._operation, self._schemas, self._security = operation, schemas, security
        self._path = PathTemplate(operation.path)
        self._route = route
        self._credentials = security.credentials(operation, route)
        self._http = self._credentials.own

    def candidate(self) -> Candidate:
        """Raises Unusable."""
        operation, route = self._operation, self._route
        body = body_of(operation, self._schemas)
        if body:
            self._http[body.setting] = {}
            if body.media_type:
                self._http.setdefault("headers", {})["Content-Type"] = literal(body.media_type)
        fields = [*self._parameters(), *(body.fields if body else ())]
        arguments = _named([field for field in fields if not self._fill_without_argument(field, body)])
        for name, field in arguments.items():
            self._place(name, field, body)
        method = {} if operation.method == "GET" else {"method": operation.method}
        http = {
            "upstream": route.upstream,
            **method,
            "url": route.prefix + self._url(arguments),
            **self._http,
        }
        parameters = {"parameters": self._schema(arguments)} if arguments else {}
        return Candidate(
            operation.name,
            {"description": operation.description, **parameters, "http": http},
            claims_read_only=operation.method in ("GET", "HEAD"),
            tags=operation.tags,
            notes=route.notes,
            telling_name=None if operation.has_id else operation.path,
        )

    def _parameters(self) -> Iterator[Field]:
        """The path says which parameters it has, whatever the list says."""
        declared = self._operation.parameters
        for name in self._path.names:
            given = [
                each
                for place in ("path", "query")
                for each in declared
                if (each["in"], each["name"]) == (place, name)
            ]
            parameter = given[0] if given else {"name": name, "schema": {"type": "string"}}
            yield self._field(parameter | {"in": "path", "required": True})
        for parameter in declared:
            is_in_path = parameter["in"] == "query" and parameter["name"] in self._path.fixed_in_query
            if parameter["in"] != "path" and not is_in_path:
                yield self._field(parameter)

    def _field(self, parameter: JsonObject) -> Field:
        media_type, media = next(iter(object_at(parameter, "content").items()), ("", parameter))
        schema = self._schemas.opened(as_object(media).get("schema"))
        if description := text_at(parameter, "description"):
            schema = schema | {"description": description}
        if parameter.get("deprecated") is True:
            schema = schema | {"deprecated": True}
        field = Field(parameter["in"], parameter["name"], schema, parameter.get("required") is True)
        types = self._schemas.types_of(schema)
        if field.location == "path":
            return replace(field, style=_expression_form(parameter))
        if is_json(media_type):
            return replace(field, style="json")
        if field.location == "query":
            return replace(field, style=style_of(parameter, types))
        return replace(field, style=style_of(parameter | {"explode": False}, types))

    def _fill_without_argument(self, field: Field, body: Body | None) -> bool:
        """Fills in or drops a field that must not be an argument. False for any other field."""
        header = field.name.lower() if field.location == "header" else None
        if header in ("accept", "content-type"):
            if header == "accept" and (value := _only_value(field.schema)):
                self._http.setdefault("headers", {})["Accept"] = literal(value)
            return True
        if header in _TRANSPORT_HEADERS or self._credentials.are_sent_as(field.location, field.name):
            return True
        # In JSON, a token is far more often what the request is about than who makes it.
        is_data = field.location == "path" or (
            field.location == "body" and body and (body.is_whole or body.setting == "body")
        )
        if is_data or not self._security.is_credential(field.location, field.name, field.description):
            return False
        # An optional token or key is another way to do what the scheme does. A client's secret is not.
        is_needed = field.is_required or "secret" in field.name.lower()
        if is_needed or not self._credentials.wanted:
            self._fields_like(field, body)[field.name] = self._security.for_parameter(
                self._route, field.location, field.name, field.description
            )
        return True

    def _place(self, name: str, field: Field, body: Body | None) -> None:
        if field.location == "path":
            return
        if field.location == "body" and body and body.is_whole:
            self._http[body.setting] = f"{{{name}}}"
        else:
            self._fields_like(field, body)[field.name] = f"{{{name}}}"
        if field.style:
            self._http.setdefault("styles", {})[name] = field.style

    def _fields_like(self, field: Field, body: Body | None) -> JsonObject:
        setting = body.setting if body and field.location == "body" else _SETTINGS[field.location]
        fields: JsonObject = self._http.setdefault(setting, {})
        return fields

    def _url(self, arguments: dict[str, Field]) -> str:
        in_path = {field.name: (name, field) for name, field in arguments.items() if field.location == "path"}
        return self._path.filled(in_path.__getitem__)

    def _schema(self, arguments: dict[str, Field]) -> JsonObject:
        sent = {
            name: field.schema["default"] for name, field in arguments.items() if _needs_its_default(field)
        }
        properties = {
            name: described(
                without(field.schema, "default") if name in sent else field.schema,
                "" if name == field.name else f"Sent as {preview(field.name)} in the {field.location}.",
            )
            for name, field in arguments.items()
        }
        required = [name for name, field in arguments.items() if field.is_required and name not in sent]
        root = {"type": "object", "properties": properties} | ({"required": required} if required else {})
        schema = self._schemas.bundled(root)
        for name, default in sent.items():
            schema["properties"][name] = schema["properties"][name] | {"default": default}
        return schema


def _named(fields: list[Field]) -> dict[str, Field]:
    """Each field under a name that every model vendor accepts, in the order given."""
    names: dict[Field, str] = {}
    taken = {REFRESH}
    for field in sorted(
        fields, key=lambda each: (valid_name(each.name) != each.name, _PRECEDENCE.index(each.location))
    ):
        name = field.name
        for sign, word in _COMPARISONS.items():
            name = name.replace(sign, word)
        if (name := valid_name(name)) in taken:
            name = unused_name(valid_name(f"{field.location}_{name}"), taken)
        taken.add(name)
        names[field] = name
    return {names[field]: field for field in fields}


def _expression_form(parameter: JsonObject) -> str:
    if any(parameter.get(mark) is True for mark in _KEEPS_SLASHES):
        return "+{}"
    operator = {"label": ".", "matrix": ";"}.get(text_at(parameter, "style"), "")
    return f"{operator}{{}}{'*' if parameter.get('explode') is True else ''}"


def _needs_its_default(field: Field) -> bool:
    """A header's default is often the version of the API that the document describes."""
    if field.location == "body" or not (field.is_required or field.location == "header"):
        return False
    default = field.schema.get("default")
    if not isinstance(default, str | int | float) or default == "" or "$ref" in encode(field.schema):
        return False
    return not ArgumentSchema(field.schema).findings(default)


def _only_value(schema: JsonObject) -> str:
    choices = schema.get("enum", [schema.get("const")])
    value = schema.get("default", choices[0] if len(choices) == 1 else None)
    return "" if value is None else as_text(value)
