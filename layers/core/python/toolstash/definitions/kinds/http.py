"""The `http` kind: a request to an API."""

import re
from enum import StrEnum
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import parse_qsl

from msgspec import Meta

from toolstash.definitions import graphql
from toolstash.definitions.base import Model, Text, doc
from toolstash.definitions.jsontext import JsonObject, as_input, ordered, strings
from toolstash.definitions.kinds.remote import Remote

Style: TypeAlias = Literal["repeat", "comma", "space", "pipe", "tab", "brackets", "json"]
# The fields that give a request its body. A tool has at most one.
BODIES = ("body", "form", "multipart", "text", "binary")
_ObjectOrArgument: TypeAlias = Annotated[Any, Meta(extra_json_schema={"type": ["object", "string", "null"]})]
_QUERY_IN_JSON = re.compile(r'"query"\s*:\s*"((?:\\.|[^"\\])*)"')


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

    def fingerprinted_fields(self) -> JsonObject:
        """In a body the order of keys counts as it does in arguments, since it may hold a `sort`."""
        fields = super().fingerprinted_fields()
        if isinstance(self.body, dict):
            fields["body"] = as_input(self.body)
        elif self.body is not None:
            fields["body"] = ordered(self.body)
        return fields

    @property
    def sends_mutation(self) -> bool:
        """Whether it has a GraphQL mutation, as the whole body or as a field named `query`."""
        sent = [self.body, self.text, self.form, self.multipart, self.query]
        sent.append(dict(parse_qsl(self.url.partition("?")[2])))
        for place, text in strings(sent):
            is_document = len(place) == 1 or place[-1] in ("query", "operations")
            if is_document and any(map(graphql.has_mutation, (text, *_queries_in_json(text)))):
                return True
        return False

    @property
    def why_a_write(self) -> str | None:
        if self.method not in ("GET", "HEAD"):
            return f"its method is {self.method}"
        return "it sends a GraphQL mutation" if self.sends_mutation else None

    @property
    def bodies_given(self) -> list[str]:
        return [field for field in BODIES if getattr(self, field) is not None]

    @property
    def headers_set(self) -> set[str]:
        has_own_type = self.form is not None or self.multipart is not None
        return super().headers_set | ({"content-type"} if has_own_type else set())


def _queries_in_json(text: str) -> list[str]:
    """The text may be JSON that is written out, which its placeholders keep from being parsed."""
    return [re.sub(r"\\[nr]", "\n", query).replace('\\"', '"') for query in _QUERY_IN_JSON.findall(text)]
