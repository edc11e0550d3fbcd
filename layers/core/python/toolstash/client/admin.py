"""A thin client for the admin API."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

import httpx

from toolstash.client.errors import ToolstashError
from toolstash.client.flows import agent_path
from toolstash.client.transport import Gateway, json_of, run, send, send_with_retries


@dataclass(frozen=True)
class Key:
    id: str
    key: str = field(repr=False)


class AdminClient:
    """`url` and `key` default to TOOLSTASH_URL and TOOLSTASH_KEY."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._gateway = Gateway(url, key)
        self._http = httpx.Client(trust_env=self._gateway.may_use_proxy)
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
        return run(send_with_retries(request) if request.method == "GET" else send(request), self._http)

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
    ) -> Key:
        """Makes an agent key. Its `account` and `person` are each a fixed value, or `*` for any."""
        rights = None if can is None else list(can)
        body = _given(name=name, environment=environment, account=account, person=person, can=rights)
        made = json_of(self.request("POST", f"{agent_path(agent)}/keys", json=body))
        return Key(made["id"], made["key"])

    def set_secret(
        self,
        agent: str,
        name: str,
        value: str,
        *,
        environment: str,
        account: str | None = None,
        person: str | None = None,
    ) -> None:
        """Name the scope down to the secret's `per`, and no further."""
        body = _given(value=value, environment=environment, account=account, person=person)
        self.request("PUT", f"{agent_path(agent)}/secrets/{quote(name, safe='')}", json=body)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _given(**members: object) -> dict[str, object]:
    return {name: value for name, value in members.items() if value is not None}
