"""The `http` kind: a request to an API."""

from enum import StrEnum
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta

from toolstash.definitions.base import Model, Text, doc
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.kinds.remote import Remote

Style: TypeAlias = Literal["repeat", "comma", "space", "pipe", "tab", "brackets", "json"]
# The fields that give a request its body. A tool has at most one.
BODIES = ("body", "form", "multipart", "text", "binary")
_ObjectOrArgument: TypeAlias = Annotated[Any, Meta(extra_json_schema={"type": ["object", "string", "null"]})]


class Method(StrEnum):
    GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS = "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"

    @classmethod
    def _missing_(cls, value: object) -> "Method | None":
        return cls.__members__.get(str(value).upper())


class Cursor(Model):
    cursor: Annotated[Text, doc("JMESPath on a page; nothing ends the paging.")]
    parameter: Annotated[
        Text | None, doc("The argument or query field for it. Without one, it is a URL.")
    ] = None


class Paginate(Model):
    next: Cursor | Literal["link"] = "link"
    items: Annotated[str | None, doc("JMESPath to a page's list; by default the whole page.")] = None
    max_pages: Annotated[int, Meta(ge=1, le=1000)] = 10


class Http(Remote):
    name = "http"
    runner = "toolstash.runners.http.runner"
    literal_fields = {"upstream", "method", "styles", "response", "response_headers", "paginate"}

    method: Method = Method.GET
    query: Annotated[JsonObject, doc("Wire names and their values. An array repeats the name.")] = {}
    cookies: JsonObject = {}
    body: Annotated[Any, doc("Sent as JSON.")] = None
    form: Annotated[_ObjectOrArgument, doc("Fields, sent URL-encoded.")] = None
    multipart: Annotated[_ObjectOrArgument, doc("Fields and files.")] = None
    text: Annotated[str | None, doc("Sent as it is, under the tool's Content-Type.")] = None
    binary: Annotated[str | None, doc("Base64, sent as the bytes that it stands for.")] = None
    styles: Annotated[dict[str, Style], doc("How arguments that are arrays or objects are written.")] = {}
    response: Annotated[Literal["text", "json"] | None, doc("Read any reply as this.")] = None
    response_headers: Annotated[list[str], doc("The result becomes {body, headers}.")] = []
    paginate: Annotated[Paginate | None, doc("Fetch further pages, and join their lists.")] = None

    @property
    def why_a_write(self) -> str | None:
        return None if self.method in ("GET", "HEAD") else f"its method is {self.method}"

    @property
    def bodies_given(self) -> list[str]:
        return [field for field in BODIES if getattr(self, field) is not None]

    @property
    def headers_set(self) -> set[str]:
        has_own_type = self.form is not None or self.multipart is not None
        return super().headers_set | ({"content-type"} if has_own_type else set())
