"""The `mcp` kind: a call to one tool of an MCP server."""

import re
from typing import Annotated, Self

from msgspec.structs import replace

from toolstash.definitions.base import Place, Scalar, Text, doc
from toolstash.definitions.kinds.kind import TemplateRules
from toolstash.definitions.kinds.remote import Remote, Upstream

# On a parameter's schema: a modern server wants the argument repeated in the header `Mcp-Param-VALUE`.
HEADER_KEYWORD = "x-mcp-header"
_CHOOSES_CODE = re.compile(
    r"PATH|HOME|SHELL|ENV|IFS|TMPDIR|EDITOR|VISUAL|PAGER|BROWSER|CLASSPATH|GCONV_PATH|RUBY(OPT|LIB)|DOCKER_HOST"
    r"|NODE_(OPTIONS|PATH)|GIT_(SSH|CONFIG|EXEC|ASKPASS|EXTERNAL|DIR|TEMPLATE).*|(PYTHON|PERL5).*|_?(JDK_)?JAVA_.*"
    r"|(LD|DYLD|BASH|UV|PIP|NPM_CONFIG|BUN|DENO|DOTNET|XDG)_.*|(.*_)?(COMMANDS?|CMD|BIN|EXECUTABLE)(_PATH)?",
    re.IGNORECASE,
)


def chooses_code(variable: str) -> bool:
    """Whether the variable is known to say what a program loads or runs. Only mcp.json may set those."""
    return _CHOOSES_CODE.fullmatch(variable) is not None


class Mcp(Remote):
    name = "mcp"
    runner = "toolstash.runners.mcp.runner"
    literal_fields = {"upstream", "tool", "task", "server"}

    tool: Annotated[Text, doc("The tool's name on the server.")]
    task: Annotated[bool, doc("Call it as a task, which some tools require.")] = False
    server: Annotated[Text | None, doc("In place of `url`: a server in mcp.json that speaks stdio.")] = None
    env: Annotated[dict[str, Scalar], doc("Values for variables that the server's entry lists.")] = {}

    def with_upstream(self, upstream: Upstream) -> Self:
        return replace(super().with_upstream(upstream), server=upstream.server, env=upstream.env | self.env)

    def template_rules(self, field: Place) -> TemplateRules:
        if field[0] == "env":
            return TemplateRules(takes_arguments=False, braces_are_text=True)
        return super().template_rules(field)

    @property
    def why_a_write(self) -> str | None:
        return "it is an MCP server's tool"
