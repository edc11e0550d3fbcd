"""Which gateway and agent a command is about."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from toolstash.cli import saved
from toolstash.cli.output import CliError
from toolstash.definitions.scope import environments_in

if TYPE_CHECKING:
    from toolstash.client import AdminClient, Client


@dataclass(frozen=True)
class Connection:
    url: str
    key: str = field(repr=False)

    @cached_property
    def admin(self) -> "AdminClient":
        from toolstash.client import AdminClient

        return AdminClient(self.url, self.key)

    def ask(self, method: str, path: str, json: Any = None, **params: Any) -> Any:
        """The admin API's reply."""
        from toolstash.client.transport import json_of

        response = self.admin.request(method, path, json=json, params=params)
        return json_of(response) if response.content else None

    def agent_names(self) -> list[str]:
        return [agent["name"] for agent in self.ask("GET", "/agents")["items"]]


@dataclass(frozen=True)
class RemoteAgent:
    connection: Connection
    name: str

    def client(self) -> "Client":
        """For the routes that an agent calls, which take either kind of key."""
        from toolstash.client import Client

        return Client(self.connection.url, self.connection.key, agent=self.name)

    def path(self, *segments: str) -> str:
        return path_of("agents", self.name, *segments)

    def ask(self, method: str, *segments: str, json: Any = None, **params: Any) -> Any:
        return self.connection.ask(method, self.path(*segments), json, **params)

    def items(self, *segments: str, **params: Any) -> list[dict[str, Any]]:
        return list(self.ask("GET", *segments, **params)["items"])

    def only_environment(self) -> str:
        """Among several there is no default. It takes an admin key."""
        first, *others = environments_in(self.ask("GET"))
        if others:
            raise CliError(f"Choose an environment with --environment: {', '.join([first, *others])}.")
        return first


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Ends the block quietly if the gateway refuses with one of these."""
    from toolstash.client import ToolstashError

    try:
        yield
    except ToolstashError as error:
        if error.status not in statuses:
            raise


@contextmanager
def explaining(status: int, message: str) -> Iterator[None]:
    """Ends the command with this message if the gateway refuses so."""
    with ignoring(status):
        yield
        return
    raise CliError(message)


def path_of(*segments: str) -> str:
    for segment in segments:
        # These would address something else: `keys/..` is the agent itself.
        if segment in ("", ".", "..") or "/" in segment:
            raise CliError(f"{segment!r} is not a name or an ID.")
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)


def plain_url(url: str) -> str:
    return url.strip().rstrip("/")


def connect() -> Connection:
    url, key = plain_url(os.environ.get("TOOLSTASH_URL", "")), os.environ.get("TOOLSTASH_KEY", "").strip()
    if url and key:
        return Connection(url, key)
    login = saved.recall("login")
    if url and url != login.get("url"):
        raise CliError(f"There is no key for {url}. Set TOOLSTASH_KEY, or run `toolstash login --url {url}`.")
    if not login:
        raise CliError(
            "No gateway is chosen. Run `toolstash login`, or set TOOLSTASH_URL and TOOLSTASH_KEY.\n"
            "For one on this machine, run `toolstash dev`, which prints both."
        )
    return Connection(login["url"], key or login["key"])


def find_agent(name: str | None) -> RemoteAgent:
    """The named agent, or else the gateway's only one."""
    connection = connect()
    return RemoteAgent(connection, _only_agent(connection) if name is None else name)


def _only_agent(connection: Connection) -> str:
    with explaining(403, "With an agent key, name its agent in --agent or TOOLSTASH_AGENT."):
        names = connection.agent_names()
    if not names:
        raise CliError(f"{connection.url} has no agent yet. Make one with `toolstash apply FILE`.")
    if len(names) > 1:
        raise CliError(f"Choose an agent with --agent or TOOLSTASH_AGENT: {', '.join(names)}.")
    return names[0]
