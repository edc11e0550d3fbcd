"""The `ai` kind: a model that calls other tools."""

from typing import Annotated, Literal

from msgspec import Meta

from toolstash.definitions.base import Dollars, Model, Name, Place, Text, doc
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.kinds.kind import TARGET, Kind, TemplateRules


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
