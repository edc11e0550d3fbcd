"""Speaks to toolstash over plain HTTP, as a key or a signed-in person. It retries nothing."""

import json
import time
from functools import cache

import urllib3

from tests.soak import agent, over_mcp
from tests.soak.history import abridged
from tests.soak.leaks import leaks_in

CALLING = f"/v1/agents/{agent.NAME}"
_ADMIN = f"/admin/v1/agents/{agent.NAME}"
_ABILITIES = ["call", "invalidate", "run", "impersonate"]
_TOKEN_SECONDS = 600


class Gateway:
    def __init__(self, server, issuer, history):
        self._server, self._history = server, history
        self._connections = urllib3.PoolManager(maxsize=64, retries=False, timeout=120)
        self._token = cache(issuer.token)
        self._keys = {}

    def make_keys(self, environment):
        grant = {"environment": environment, "account": "*", "person": "*", "can": _ABILITIES}
        allowed = [name for name in agent.TOOLS if name not in agent.BARRED]
        for name, limits in (("key", {}), ("narrow key", {"tools": allowed})):
            self._keys[environment, name] = self.as_admin("POST", "/keys", grant | limits)[1]["key"]

    def as_admin(self, method, path, body):
        return self.send(method, _ADMIN + path, body, {"Authorization": f"Bearer {self._server.admin_key}"})

    def as_caller(self, who, method, path, body=None, headers=None):
        return self.send(method, CALLING + path, body, self._headers(who) | (headers or {}))

    def call(self, who, tool, arguments):
        """The status and the reply, in the form that REST gives them."""
        headers = {"Idempotency-Key": who.token} if who.keyed else {}
        if who.via == "mcp":
            message, more = over_mcp.request(tool, arguments, who.refresh)
            return over_mcp.as_over_rest(*self.as_caller(who, "POST", "/mcp", message, headers | more))
        body = {"arguments": arguments, "refresh": who.refresh, "max_age": who.max_age}
        return self.as_caller(who, "POST", f"/tools/{tool}/calls", body, headers)

    def send(self, method, path, body, headers):
        reply, text = self.fetch(method, self._server.url + path, json=body, headers=headers)
        return reply.status, json.loads(text or "{}", object_hook=abridged)

    def fetch(self, method, url, **options):
        reply = self._connections.request(method, url, **options)
        text = reply.data.decode()
        self._history.leaks += leaks_in("a reply", text)
        return reply, text

    def _headers(self, who):
        headers = {"Toolstash-Conversation": who.conversation} if who.conversation else {}
        if who.for_model:
            headers["Toolstash-For-Model"] = "true"
        if who.shows.endswith("token"):
            return headers | {"Authorization": f"Bearer {self._token_of(who)}"}
        key = self._keys[who.environment, "narrow key" if who.shows == "narrow key" else "key"]
        scope = {"Toolstash-Account": who.account, "Toolstash-Person": who.person}
        return headers | scope | {"Authorization": f"Bearer {key}"}

    def _token_of(self, who):
        now = int(time.time())
        # One token serves for a while, since signing is slow.
        ends = now - 5 if who.shows == "expired token" else (now // _TOKEN_SECONDS + 2) * _TOKEN_SECONDS
        return self._token(sub=who.person.removeprefix(f"{agent.SIGN_IN}:"), org=who.account, exp=ends)
