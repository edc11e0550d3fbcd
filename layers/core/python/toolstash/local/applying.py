"""Applies an agent file to a local server."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from toolstash.client import AdminClient, ToolstashError
from toolstash.definitions.agent import Agent
from toolstash.definitions.files import Located, load_checked
from toolstash.definitions.models import AgentDefinition
from toolstash.stdio.config import Config, ConfigError, Program, from_environment
from toolstash.stdio.servers import Servers


def apply_file(admin: AdminClient, path: Path) -> tuple[dict[str, Any], list[Located]]:
    """The stored definition, and the warnings about it. Raises AgentFileError, with lines, for a bad file."""
    file, warnings = load_checked(path)
    try:
        return admin.apply(cast(dict[str, Any], file.document)), warnings
    except ToolstashError as error:
        if not error.errors:
            raise
        raise file.refusal(error.errors) from None


def use_servers(servers: Servers, definition: Mapping[str, Any], path: Path) -> list[str]:
    """Has the definition's stdio servers run as that mcp.json says. Returns what stands in the way."""
    is_current = servers.use(path)
    tools = Agent(AgentDefinition.read(definition)).tools.values()
    needed = sorted({tool.mcp.server for tool in tools if tool.mcp and tool.mcp.server})
    if needed and not is_current:
        return [f"{path} has changed. Start the gateway again to run its servers as it now says."]
    return list(filter(None, map(servers.why_not, needed)))


def secrets_in_config(definition: Mapping[str, Any], path: Path) -> dict[str, str | None]:
    """By secret, the value that this mcp.json has for the variable which the secret stands for."""
    try:
        config = Config.read(path)
    except ConfigError:
        return {}
    values = {}
    for upstream in definition.get("upstreams", {}).values():
        for variable, template in upstream.get("env", {}).items():
            with suppress(ConfigError):
                program = config.server(upstream["server"])
                secret = re.fullmatch(r"\$\{secret:([^}]+)\}", str(template))
                if secret and isinstance(program, Program) and variable in program.secret_variables:
                    values[secret[1]] = from_environment(program.env[variable])
    return values
