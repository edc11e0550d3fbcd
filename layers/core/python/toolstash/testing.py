"""A real gateway for your own tests, with no AWS account."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from toolstash.client import AdminClient, AsyncClient, Client
from toolstash.client.scopes import Scope
from toolstash.local.applying import apply_file, use_servers
from toolstash.local.secrets import supply_secrets
from toolstash.local.server import LocalServer
from toolstash.stdio.config import FILE_NAME

Definition: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]


class LocalGateway:
    def __init__(self, server: LocalServer, closing: ExitStack, mcp_servers: Path | None = None) -> None:
        self.url = server.url
        self.admin_key = server.admin_key
        self.admin = closing.enter_context(AdminClient(self.url, self.admin_key))
        self._closing = closing
        self._servers, self._servers_file = server.mcp_servers, mcp_servers
        self._agent: str | None = None

    def apply(self, definition_or_path: Definition, secrets: Mapping[str, str] | None = None) -> None:
        """Creates or edits an agent. Secrets go to every environment, for the default account and person."""
        if isinstance(definition_or_path, Mapping):
            stored = self.admin.apply(definition_or_path)
            beside = Path(FILE_NAME)
        else:
            stored, _ = apply_file(self.admin, Path(definition_or_path))
            beside = Path(definition_or_path).with_name(FILE_NAME)
        self._agent = stored["agent"]
        if faults := use_servers(self._servers, stored, self._servers_file or beside):
            raise ValueError("\n".join(faults))
        secrets = secrets or {}
        if undeclared := sorted(secrets.keys() - stored.get("secrets", {}).keys()):
            raise ValueError(f"The agent {self._agent} declares no secret named {', '.join(undeclared)}.")
        supply_secrets(self.admin, stored, secrets.get, replace=True)

    def client(self, agent: str | None = None, **scope: Unpack[Scope]) -> Client:
        """A client of `agent`, or of the one applied last. It holds an agent key, as your agent would."""
        agent, key, scope = self._credentials(agent, scope)
        return self._closing.enter_context(Client(self.url, key, agent=agent, **scope))

    def async_client(self, agent: str | None = None, **scope: Unpack[Scope]) -> AsyncClient:
        """As `client`. Use it in `async with`, since only your event loop can close it."""
        agent, key, scope = self._credentials(agent, scope)
        return AsyncClient(self.url, key, agent=agent, **scope)

    def _credentials(self, agent: str | None, scope: Scope) -> tuple[str, str, Scope]:
        if not (agent := agent or self._agent):
            raise ValueError("No agent has been applied. Give local_gateway a definition, or name an agent.")
        made = self.admin.create_key(
            agent,
            environment=scope.get("environment"),
            account="*",
            person="*",
            can=["call", "invalidate", "run"],
        )
        return agent, made.key, {"account": "default", "person": "default", **scope}


@contextmanager
def local_gateway(
    definition_or_path: Definition | None = None,
    secrets: Mapping[str, str] | None = None,
    *,
    lambdas: Mapping[str, str] | None = None,
    mcp_servers: str | os.PathLike[str] | None = None,
) -> Iterator[LocalGateway]:
    """Runs the real handlers on loopback, with an empty store. Their logs go to stderr.

    `lambdas` has your own handlers for `lambda` tools, as `module:handler` by function name.
    `mcp_servers` is the file of stdio servers, if that isn't the mcp.json beside the agent file.
    """
    if secrets and definition_or_path is None:
        raise ValueError("Secrets need a definition that declares them.")
    with LocalServer(lambdas=lambdas, on_log=_log) as server, ExitStack() as closing:
        gateway = LocalGateway(server, closing, Path(mcp_servers) if mcp_servers else None)
        if definition_or_path is not None:
            gateway.apply(definition_or_path, secrets)
        yield gateway


def _log(line: str) -> None:
    sys.stderr.write(f"{line}\n")
