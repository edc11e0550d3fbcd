"""The `code` kind: JavaScript that calls other tools."""

from typing import Annotated

from toolstash.definitions.base import Name, doc
from toolstash.definitions.kinds.kind import Kind


class Code(Kind):
    name = "code"
    runner = "toolstash.runners.code.runner"
    literal_fields = {"source", "tools"}
    is_composite = True

    source: Annotated[str, doc("The body of an async JavaScript function with `args` and `tools`.")]
    tools: list[Name] = []

    @property
    def nested_tools(self) -> list[str]:
        return self.tools
