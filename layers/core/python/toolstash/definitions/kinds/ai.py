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


class Price(Model):
    input: Dollars = 0
    output: Dollars = 0


class AiModel(Model):
    provider: Literal["bedrock", "openai"]
    id: str = Field(min_length=1)
    base_url: str | None = None
    api_key: str | None = None
    price: Price | None = Field(None, description="US dollars per million tokens.")


class Ai(Kind):
    name = "ai"
    runner = "toolstash.runners.ai.runner"
    default_timeout = 120
    literal_fields = {
        "instruction": True,
        "tools": True,
        "output": True,
        "model": {"provider"},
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
        if self.model.base_url is not None:
            parts = agent.templates(tool).parse(self.model.base_url)
            yield from check_url(agent, parts, ("model", "base_url"))
