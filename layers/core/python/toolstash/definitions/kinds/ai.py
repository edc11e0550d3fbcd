"""The `ai` kind: a model that calls other tools."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from toolstash.definitions.base import Dollars, Model, Name, Place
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
    id: str = Field(min_length=1)
    base_url: str | None = None
    api_key: str | None = None
    price: Price | None = Field(None, description="US dollars per million tokens.")
    options: JsonObject = Field(
        {}, description="More fields for each request, such as `reasoning_effort` or `inferenceConfig`."
    )


class Ai(Kind):
    name = "ai"
    runner = "toolstash.runners.ai.runner"
    default_timeout = 120
    literal_fields = {
        "instruction": True,
        "tools": True,
        "output": True,
        "model": {"provider", "options"},
    }
    cosmetic_fields = {"model": {"price"}}
    is_composite = True
    has_model = True
    repeats_after_401 = True

    instruction: str = Field(min_length=1)
    model: AiModel
    tools: list[Name] = []
    output: JsonObject | None = Field(None, description="A JSON Schema; without it the result is text.")
    max_steps: int = Field(10, ge=1, le=100)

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
