"""The `http` kind: a request to an API."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from toolstash.definitions.base import Model
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.kinds.remote import Remote

if TYPE_CHECKING:
    from toolstash.definitions.agent import Agent

Method: TypeAlias = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]
Style: TypeAlias = Literal["repeat", "comma", "space", "pipe", "tab", "brackets", "json"]
# The fields that give a request its body. A tool has at most one.
BODIES = ("body", "form", "multipart", "text", "binary")
_OBJECT_OR_ARGUMENT: JsonObject = {"type": ["object", "string", "null"]}


class Cursor(Model):
    cursor: str = Field(min_length=1, description="JMESPath on a page; nothing ends the paging.")
    parameter: str | None = Field(
        None, min_length=1, description="The argument or query field for it. Without one, it is a URL."
    )


def _link_or_cursor(given: Any) -> Any:
    """Validates the one alternative that is meant, so that a mistake is reported once."""
    if isinstance(given, dict):
        return Cursor.model_validate(given)
    if given != "link" and not isinstance(given, Cursor):
        raise PydanticCustomError("next_page", "must be link, or an object with `cursor` and `parameter`")
    return given


class Paginate(Model):
    next: Annotated[Cursor | Literal["link"], BeforeValidator(_link_or_cursor)] = "link"
    items: str | None = Field(None, description="JMESPath to a page's list; by default the whole page.")
    max_pages: int = Field(10, ge=1, le=1000)


class Http(Remote):
    name = "http"
    runner = "toolstash.runners.http.runner"
    literal_fields = {"upstream", "method", "styles", "response", "response_headers", "paginate"}
    # What the upstream supplies is in the other fields by then.
    cosmetic_fields = {"upstream"}
    repeats_after_401 = True

    method: Method = "GET"
    query: JsonObject = Field({}, description="Wire names and their values. An array repeats the name.")
    cookies: JsonObject = {}
    body: Any = Field(None, description="Sent as JSON.")
    form: Any = Field(None, description="Fields, sent URL-encoded.", json_schema_extra=_OBJECT_OR_ARGUMENT)
    multipart: Any = Field(None, description="Fields and files.", json_schema_extra=_OBJECT_OR_ARGUMENT)
    text: str | None = Field(None, description="Sent as it is, under the tool's Content-Type.")
    binary: str | None = Field(None, description="Base64, sent as the bytes that it stands for.")
    styles: dict[str, Style] = Field({}, description="How arguments that are arrays or objects are written.")
    response: Literal["text", "json"] | None = Field(None, description="Read any reply as this.")
    response_headers: list[str] = Field([], description="The result becomes {body, headers}.")
    paginate: Paginate | None = Field(None, description="Fetch further pages, and join their lists.")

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

    def check(self, agent: "Agent", tool: str) -> Iterable[Finding]:
        from toolstash.definitions.checks.http import check_request

        return check_request(agent, tool, self)
