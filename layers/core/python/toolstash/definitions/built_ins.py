"""The tools that toolstash itself offers a model. Each has its name only while its feature is on."""

from collections.abc import Callable
from typing import NamedTuple

from toolstash.definitions.agent import Agent
from toolstash.definitions.models import Tool


class BuiltIn(NamedTuple):
    # Its `description`, `parameters` and `read_only`. It has no kind.
    tool: Tool
    is_on: Callable[[Agent], bool]
    # `module:function` of its handler, which is imported on first use. `services/built_ins.py` has the forms.
    handler: str
    # It has no answer of its own: its handler names one of the agent's tools to call in its place.
    forwards: bool = False
    # The model of an `ai` tool is offered it too.
    is_for_ai_tools: bool = False


BUILT_INS: dict[str, BuiltIn] = {}


def built_ins_of(agent: Agent) -> dict[str, BuiltIn]:
    return {name: each for name, each in BUILT_INS.items() if each.is_on(agent) and name not in agent.tools}


def offered_to(agent: Agent, tool: Tool) -> dict[str, BuiltIn]:
    """Those that a tool's own model is given beside its `tools`."""
    if not (tool.kind.has_model and tool.nested_tools):
        return {}
    return {name: each for name, each in built_ins_of(agent).items() if each.is_for_ai_tools}
