"""The `mcp` kind: a call to one tool of an MCP server."""

from typing import Annotated

from toolstash.definitions.base import Text, doc
from toolstash.definitions.kinds.remote import Remote

# On a parameter's schema: a modern server wants the argument repeated in the header `Mcp-Param-VALUE`.
HEADER_KEYWORD = "x-mcp-header"


class Mcp(Remote):
    name = "mcp"
    runner = "toolstash.runners.mcp.runner"
    literal_fields = {"upstream", "tool", "task"}

    tool: Annotated[Text, doc("The tool's name on the server.")]
    task: Annotated[bool, doc("Call it as a task, which some tools require.")] = False

    @property
    def why_a_write(self) -> str | None:
        return "it is an MCP server's tool"
