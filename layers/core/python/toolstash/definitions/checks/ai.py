"""Whether an `ai` tool's settings fit its provider."""

from collections.abc import Iterator

from toolstash.definitions.agent import Agent
from toolstash.definitions.checks.http import check_url
from toolstash.definitions.checks.languages import check_schema
from toolstash.definitions.findings import Finding
from toolstash.definitions.kinds.ai import Ai

# The fields of a request that toolstash sets, or whose replies it couldn't read.
_OWN_FIELDS = {
    "bedrock": ("modelId", "messages", "system", "toolConfig"),
    "openai": ("model", "messages", "tools", "stream"),
}


def check_ai(agent: Agent, tool: str, ai: Ai) -> Iterator[Finding]:
    if ai.output is not None:
        yield from check_schema(ai.output, ("output",))
    for field in ("base_url", "api_key"):
        if ai.model.provider == "bedrock" and getattr(ai.model, field) is not None:
            message = "is only for the provider openai; Bedrock is reached with the stack's own role"
            yield Finding(("model", field), message)
    for field in _OWN_FIELDS[ai.model.provider]:
        if field in ai.model.options:
            yield Finding(("model", "options", field), "is toolstash's own to set; leave it out")
    if ai.model.base_url is not None:
        parts = agent.templates(tool).parse(ai.model.base_url)
        yield from check_url(agent, parts, ("model", "base_url"))
