"""Sends a step's requests over plain HTTP, with no retries, and records each with its reply."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import urllib3

from tests.soak import agent
from tests.soak.history import abridged

_CALLING = f"/v1/agents/{agent.NAME}"
_ADMIN = f"/admin/v1/agents/{agent.NAME}"


class Caller:
    def __init__(self, server, shop_url, history, patience):
        self._server = server
        self._shop_url = shop_url
        self._history = history
        self._patience = patience
        self._connections = urllib3.PoolManager(maxsize=64, retries=False, timeout=60)
        self._key = None

    def set_up(self):
        applied = self._send("PUT", _ADMIN, agent.definition(self._shop_url), {})
        assert applied.status == 200, applied.data
        grant = {"account": "*", "person": "*", "can": ["call", "invalidate"]}
        self._key = self._send("POST", f"{_ADMIN}/keys", grant, {}).json()["key"]

    def take(self, step):
        for _ in range(step.rounds):
            with ThreadPoolExecutor(step.crowd) as crowd:
                list(crowd.map(self._exchange, [step] * step.crowd))

    def _exchange(self, step):
        exchange = replace(step.request, sent=time.monotonic())
        with suppress(urllib3.exceptions.ReadTimeoutError):
            reply = self._send(*self._request(step), timeout=self._patience)
            exchange.status, exchange.reply = reply.status, json.loads(reply.data, object_hook=abridged)
        exchange.answered = time.monotonic()
        self._history.exchanges.append(exchange)

    def _request(self, step):
        request = step.request
        if request.action == "clear":
            return "POST", f"{_ADMIN}/tools/{request.tool}/clear", {}, {}
        if request.action == "edit":
            tool = agent.read_tool(self._shop_url, request.tool, request.token)
            return "PUT", f"{_ADMIN}/tools/{request.tool}", tool, {}
        headers = {
            "Authorization": f"Bearer {self._key}",
            "Toolstash-Account": request.account,
            "Toolstash-Person": request.person,
            **({"Idempotency-Key": request.token} if step.keyed else {}),
        }
        if request.action == "invalidate":
            body = {"records": [f"order:{request.order}"]} if request.order else {}
            return "POST", f"{_CALLING}/invalidate", body, headers
        arguments = {"order": request.order}
        if request.action == "write":
            arguments |= {"token": request.token, "mishap": step.mishap}
        body = {"arguments": arguments, "refresh": request.refresh, "max_age": request.max_age}
        return "POST", f"{_CALLING}/tools/{request.tool}/calls", body, headers

    def _send(self, method, path, body, headers, **options):
        headers = {"Authorization": f"Bearer {self._server.admin_key}", **headers}
        return self._connections.request(
            method, self._server.url + path, json=body, headers=headers, **options
        )
