"""Sends a step's requests over plain HTTP, and records each with its reply. It retries no call."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import urllib3

from tests.soak import agent, plan
from tests.soak.history import Exchange, Visit, abridged, visits_in
from tests.soak.leaks import leaks_in, planted

_CALLING = f"/v1/agents/{agent.NAME}"
_ADMIN = f"/admin/v1/agents/{agent.NAME}"
_ATTEMPTS_TO_CONNECT = 3


class Caller:
    def __init__(self, server, shop, shop_url, history, clock):
        self._server = server
        self._shop, self._shop_url = shop, shop_url
        self._history = history
        self._clock = clock
        self._connections = urllib3.PoolManager(maxsize=64, retries=False, timeout=120)
        self._key = None

    def set_up(self):
        definition = agent.definition(self._shop_url, self._history.accounts)
        for path, body in (("", definition), ("/secrets/signing_key", {"value": planted("signing")})):
            status, reply = self._send("PUT", _ADMIN + path, body)
            assert status < 300, reply
        grant = {"account": "*", "person": "*", "can": ["call", "invalidate", "run"]}
        self._key = self._send("POST", f"{_ADMIN}/keys", grant)[1]["key"]
        for account in plan.ACCOUNTS:
            self._connect(account, "first")

    def take(self, step):
        [first, *_] = step.requests
        if first.turn:
            return self._take_turn(step.requests)
        for _ in range(step.repeats):
            [done, *_] = self._at_once([first] * step.crowd)
        if done.reply.get("status") == "awaiting_approval":
            for actions in step.decisions:
                self._at_once([replace(first, action=action) for action in actions], done.reply["id"])
        if first.action == "erase" and first.person is None:
            self._connect(first.account, first.token)
        return None

    def _connect(self, account, token):
        """Sets an account's secrets, as at first and after it has been erased."""
        for name in ("api_key", "refresh_token"):
            for attempt in range(_ATTEMPTS_TO_CONNECT):
                if self._exchange(Exchange("secret", name, account, token=f"{token}-{attempt}")).status < 300:
                    break

    def _at_once(self, requests, call_id=None):
        if len(requests) == 1:
            return [self._exchange(requests[0], call_id)]
        with ThreadPoolExecutor(len(requests)) as crowd:
            return list(crowd.map(partial(self._exchange, call_id=call_id), requests))

    def _exchange(self, request, call_id=None):
        exchange = replace(request, sent=self._clock.now())
        exchange.status, exchange.reply = self._send(*self._request(request, call_id))
        if request.action == "context" and exchange.status == 200:
            exchange.reply = _entries(exchange.reply)
        self._history.exchanges.append(self._ended(exchange))
        return exchange

    def _take_turn(self, requests):
        calls = [
            {"tool": each.tool, **_call(each), "idempotency_key": each.token if each.keyed else None}
            for each in requests
        ]
        sent = self._clock.now()
        status, reply = self._send("POST", f"{_CALLING}/calls", {"calls": calls}, self._scope(requests[0]))
        items = reply["items"] if status == 200 else [{"problem": reply}] * len(requests)
        exchanges = []
        for request, item in zip(requests, items, strict=True):
            reply = item.get("problem", item)
            status = reply["status"] if "problem" in item else 202 if "run" in reply["status"] else 200
            exchanges.append(self._ended(replace(request, sent=sent, status=status, reply=reply)))
        self._history.exchanges += exchanges

    def _ended(self, exchange):
        """A `caller` tool's function runs here, and the reply to its result is the call's."""
        if exchange.reply.get("status") == "run":
            who = exchange.action, exchange.tool, exchange.account, exchange.person
            visit = Visit(0, 0, *who, exchange.order, exchange.token or agent.FIRST_EDITION)
            try:
                status, result = self._shop.act(visit, exchange.mishap)
            except ConnectionAbortedError:
                pass  # The caller has died, and reports nothing.
            else:
                body = {"result": result} if status == 200 else {"error": {"message": "No", "status": status}}
                path = f"{_CALLING}/calls/{exchange.reply['id']}/result"
                exchange.status, exchange.reply = self._send("POST", path, body, self._scope(exchange))
                exchange.ran_in_caller = True
        exchange.answered = self._clock.now()
        return exchange

    def _request(self, request, call_id):
        owner = {"environment": "production", "account": request.account, "person": request.person}
        match request.action:
            case "clear":
                return "POST", f"{_ADMIN}/tools/{request.tool}/clear", {}
            case "edit":
                tool = agent.read_tool(self._shop_url, request.tool, request.token)
                return "PUT", f"{_ADMIN}/tools/{request.tool}", tool
            case "secret":
                value = planted(f"{request.account}/{request.token}/{request.tool}")
                return "PUT", f"{_ADMIN}/secrets/{request.tool}", owner | {"value": value}
            case "erase":
                return "POST", f"{_ADMIN}/erase", owner
            case "approve" | "deny":
                return "POST", f"{_ADMIN}/calls/{call_id}/{request.action}", {}
        headers = self._scope(request)
        match request.action:
            case "invalidate":
                body = {"records": [f"order:{request.order}"]} if request.order else {}
                return "POST", f"{_CALLING}/invalidate", body, headers
            case "context":
                return "GET", f"{_CALLING}/context?tokens=40000", None, headers
            case "recall":
                # Anyone's call, also from before an erasure.
                earlier = random.choice(self._history.exchanges[-300:]).reply.get("id", "none")
                return "GET", f"{_CALLING}/calls/{earlier}", None, headers
        headers |= {"Idempotency-Key": request.token} if request.keyed else {}
        return "POST", f"{_CALLING}/tools/{request.tool}/calls", _call(request), headers

    def _scope(self, request):
        return {
            "Authorization": f"Bearer {self._key}",
            "Toolstash-Account": request.account,
            "Toolstash-Person": request.person,
            **({"Toolstash-Conversation": request.conversation} if request.conversation else {}),
        }

    def _send(self, method, path, body, headers=None):
        headers = headers or {"Authorization": f"Bearer {self._server.admin_key}"}
        reply = self._connections.request(method, self._server.url + path, json=body, headers=headers)
        text = reply.data.decode()
        self._history.leaks += leaks_in("a reply", text)
        return reply.status, json.loads(text or "{}", object_hook=abridged)


def _call(request):
    arguments = {"order": request.order}
    if request.action == "write":
        arguments |= {"token": request.token, "mishap": request.mishap}
    return {"arguments": arguments, "refresh": request.refresh, "max_age": request.max_age}


def _entries(context):
    """Each entry with the visits that its part of the text shows."""
    parts = context["text"].split("<call ")[1:]
    pairs = zip(context["entries"], parts, strict=True)
    return {"entries": [entry | {"visits": visits_in(part)} for entry, part in pairs]}
