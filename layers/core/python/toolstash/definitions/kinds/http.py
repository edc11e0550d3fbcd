"""The `http` kind: a request to an API."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from toolstash.definitions.base import Model, Place, Scalar
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.kinds.kind import Kind, TemplateRules

if TYPE_CHECKING:
    from toolstash.definitions.agent import Agent

Method: TypeAlias = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


class Basic(Model):
    username: str
    password: str = ""


class Http(Kind):
    name = "http"
    runner = "toolstash.runners.http.runner"
    literal_fields = {"method", "response"}
    repeats_after_401 = True

    method: Method = "GET"
    url: str = Field(min_length=1, description="An RFC 6570 template.")
    headers: dict[str, Scalar] = {}
    basic: Basic | None = None
    body: Any = Field(None, description="Sent as JSON.")
    form: JsonObject | None = None
    response: Literal["text"] | None = Field(None, description="Take any reply as text.")

    @property
    def why_a_write(self) -> str | None:
        return None if self.method in ("GET", "HEAD") else f"its method is {self.method}"

    def template_rules(self, field: Place) -> TemplateRules:
        match field:
            case ("url",):
                return TemplateRules(is_url=True)
            case ("headers", str(name)):
                return TemplateRules(authorizes=name.lower() == "authorization")
            case ("basic", _):
                return TemplateRules(authorizes=True)
        return TemplateRules(braces_are_text=True)

    def check(self, agent: "Agent", tool: str) -> Iterable[Finding]:
        from toolstash.definitions.checks.http import check_request

        return check_request(agent, tool, self)
