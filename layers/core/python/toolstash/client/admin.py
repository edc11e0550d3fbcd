"""A thin client for the admin API."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self
from urllib.parse import quote

import httpx

from toolstash.client.connections import Connections
from toolstash.client.drivers import run
from toolstash.client.errors import ToolstashError
from toolstash.client.exchange import agent_path, call_in
from toolstash.client.replies import Call
from toolstash.client.transport import Gateway, json_of, send, send_with_retries


@dataclass(frozen=True)
class Key:
    id: str
    key: str = field(repr=False)


class AdminClient:
    """`url` and `key` default to TOOLSTASH_URL and TOOLSTASH_KEY."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._gateway = Gateway(url, key)
        self._connections = Connections(self._gateway)
        self.url = self._gateway.url

    def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """Sends a request to `path` under /admin/v1, and raises `ToolstashError` unless it succeeds.

        Parameters that are None are left out. Only a GET is retried.
        """
        path = f"/admin/v1/{path.lstrip('/')}"
        request = self._gateway.request(method, path, json, params, dict(headers or {}))
        return run(
            send_with_retries(request) if request.method == "GET" else send(request), self._connections
        )

    def apply(self, definition: Mapping[str, Any], *, keep_results: bool = False) -> dict[str, Any]:
        """Creates or replaces an agent from the contents of an agent file, and returns what is stored."""
        if "agent" not in definition:
            raise ToolstashError(422, "The definition needs a name, in `agent`.")
        params = {"keep_results": keep_results or None}
        response = self.request("PUT", agent_path(definition["agent"]), json=dict(definition), params=params)
        return dict(json_of(response))

    def create_key(
        self,
        agent: str,
        *,
        name: str | None = None,
        environment: str | None = None,
        account: str | None = None,
        person: str | None = None,
        can: Iterable[str] | None = None,
        tools: Iterable[str] | None = None,
        expires_at: datetime | str | None = None,
    ) -> Key:
        """Makes an agent key. Its `account` and `person` are each a fixed value, or `*` for any.

        `tools` are globs for the only tools that it may see and call. `expires_at` needs a time zone.
        """
        body = _given(
            name=name,
            environment=environment,
            account=account,
            person=person,
            can=_as_list(can),
            tools=_as_list(tools),
            expires_at=expires_at.isoformat() if isinstance(expires_at, datetime) else expires_at,
        )
        made = json_of(self.request("POST", f"{agent_path(agent)}/keys", json=body))
        return Key(made["id"], made["key"])

    def set_secret(
        self,
        agent: str,
        name: str,
        value: str,
        *,
        environment: str | None = None,
        account: str | None = None,
        person: str | None = None,
    ) -> None:
        """Name the scope down to the secret's `per`, and no further. An only environment needs no name."""
        body = _given(value=value, environment=environment, account=account, person=person)
        self.request("PUT", f"{agent_path(agent)}/secrets/{quote(name, safe='')}", json=body)

    def test(
        self,
        agent: str,
        tool: str,
        *,
        definition: Mapping[str, Any] | None = None,
        refresh: bool = False,
        environment: str | None = None,
        account: str | None = None,
        person: str | None = None,
    ) -> list[dict[str, Any]]:
        """Runs a tool's tests: as applied, or as in a whole `definition`, which then stores no result."""
        path = f"{agent_path(agent)}/tools/{quote(tool, safe='')}/test"
        body = None if definition is None else {"definition": dict(definition)}
        params = _given(refresh=refresh or None, environment=environment, account=account, person=person)
        return list(json_of(self.request("POST", path, json=body, params=params))["items"])

    def approve(self, agent: str, call_id: str, *, reason: str | None = None) -> Call:
        """Lets a waiting call run, and waits up to 25 s for its end. Its caller is told the `reason`."""
        return self._decide(agent, call_id, "approve", reason)

    def deny(self, agent: str, call_id: str, *, reason: str | None = None) -> Call:
        """Ends a waiting call without running it. Its caller is told the `reason`."""
        return self._decide(agent, call_id, "deny", reason)

    def _decide(self, agent: str, call_id: str, decision: str, reason: str | None) -> Call:
        path = f"{agent_path(agent)}/calls/{quote(call_id, safe='')}/{decision}"
        return call_in(self.request("POST", path, json=_given(reason=reason)))

    def versions(self, agent: str) -> list[dict[str, Any]]:
        """The agent's last 20 definitions, newest first."""
        return list(json_of(self.request("GET", f"{agent_path(agent)}/versions"))["items"])

    def rollback(
        self, agent: str, version: int | None = None, *, force: bool = False, same_people: bool = False
    ) -> dict[str, Any]:
        """Applies an earlier definition, by default the one before, and returns it.

        Without `force`, it is refused where it would delete keys or secrets' values. Without `same_people`,
        it is refused where it would change a sign-in's `issuer` or `person`.
        """
        body = {"version": version, "force": force, "same_people": same_people}
        return dict(json_of(self.request("POST", f"{agent_path(agent)}/rollback", json=body))["definition"])

    def backtest(self, agent: str, definition: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Replays the newest calls against a definition, by default the applied one. No tool runs."""
        body = _given(definition=definition)
        return dict(json_of(self.request("POST", f"{agent_path(agent)}/backtest", json=body)))

    def advise(self, agent: str, definition: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Proposes reuse and records from the newest calls. Nothing is applied."""
        body = _given(definition=definition)
        return dict(json_of(self.request("POST", f"{agent_path(agent)}/advice", json=body)))

    def erase(
        self, agent: str, *, environment: str, account: str, person: str | None = None
    ) -> dict[str, Any]:
        """Makes a person's or a whole account's data unreadable, and starts to delete it."""
        body = {"environment": environment, "account": account, "person": person}
        return dict(json_of(self.request("POST", f"{agent_path(agent)}/erase", json=body)))

    def erasure(self, agent: str, id: str) -> dict[str, Any]:
        """Its `status` is `done` once all has been deleted."""
        return dict(json_of(self.request("GET", f"{agent_path(agent)}/erase/{quote(id, safe='')}")))

    def close(self) -> None:
        self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _as_list(names: Iterable[str] | None) -> list[str] | None:
    """A string is one name: taken letter by letter, a glob's `*` would allow every tool."""
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def _given(**members: object) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}
