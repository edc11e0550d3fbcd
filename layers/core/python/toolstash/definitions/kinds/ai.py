"""The `ai` kind: a model that calls other tools."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from toolstash.definitions.base import Dollars, Model, Name, Place, Text, doc
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.kinds.kind import TARGET, Kind, TemplateRules

if TYPE_CHECKING:
    from toolstash.definitions.agent import Agent

# The fields of a request that toolstash sets, or whose replies it couldn't read.
_OWN_FIELDS = {
    "bedrock": ("modelId", "messages", "system", "toolConfig"),
    "openai": ("model", "messages", "tools", "stream"),
}


class Price(Model):
    input: Dollars = 0
    output: Dollars = 0


class AiModel(Model):
    provider: Literal["bedrock", "openai"]
    id: Text
    base_url: str | None = None
    api_key: str | None = None
    price: Annotated[Price | None, doc("US dollars per million tokens.")] = None
    options: Annotated[
        JsonObject, doc("More fields for each request, such as `reasoning_effort` or `inferenceConfig`.")
    ] = {}


class Ai(Kind):
    name = "ai"
    runner = "toolstash.runners.ai.runner"
    default_timeout = 120
    literal_fields = {"instruction", "tools", "output", "model.provider", "model.options"}
    cosmetic_fields = {"model.price"}
    is_composite = True
    has_model = True
    repeats_after_401 = True

    instruction: Text
    model: AiModel
    tools: list[Name] = []
    output: Annotated[JsonObject | None, doc("A JSON Schema; without it the result is text.")] = None
    max_steps: Annotated[int, Meta(ge=1, le=100)] = 10

    @property
    def nested_tools(self) -> list[str]:
        return self.tools

    def template_rules(self, field: Place) -> TemplateRules:
        if field == ("model", "id"):
            return TARGET
        return TemplateRules(takes_arguments=False, authorizes=field == ("model", "api_key"))

    def check(self, agent: "Agent", tool: str) -> Iterator[Finding]:
        from toolstash.definitions.checks.http import check_url
        from toolstash.definitions.checks.languages import check_schema

        if self.output is not None:
            yield from check_schema(self.output, ("output",))
        for field in ("base_url", "api_key"):
            if self.model.provider == "bedrock" and getattr(self.model, field) is not None:
                message = "is only for the provider openai; Bedrock is reached with the stack's own role"
                yield Finding(("model", field), message)
        for field in _OWN_FIELDS[self.model.provider]:
            if field in self.model.options:
                yield Finding(("model", "options", field), "is toolstash's own to set; leave it out")
        if self.model.base_url is not None:
            parts = agent.templates(tool).parse(self.model.base_url)
            yield from check_url(agent, parts, ("model", "base_url"))
