"""Takes the plan's steps, and records each request with its reply."""

import json
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from tests.soak import agent
from tests.soak.history import Exchange, Visit, abridged, visits_in
from tests.soak.mix import PEOPLE

_ATTEMPTS_TO_SET = 3


class Caller:
    def __init__(self, gateway, changes, connecting, shop, history, clock):
        self._gateway, self._changes, self._connecting = gateway, changes, connecting
        self._shop, self._history, self._clock = shop, history, clock
        self._long_calls = deque(maxlen=30)

    def set_secrets(self, environment, account, token):
        """As at first, and after the account has been erased."""
        for name in ("api_key", "refresh_token"):
            for attempt in range(_ATTEMPTS_TO_SET):
                setting = Exchange(
                    "secret", name, account, token=f"{token}-{attempt}", environment=environment
                )
                if self._exchange(setting).status < 300:
                    break

    def take(self, step):
        done = self._take_turn(step.requests) if step.requests[0].turn else [self._take_single(step)]
        for each in done:
            if link := (each.reply.get("error") or {}).get("connect_url"):
                self._follow(link, each)
                break
        if step.then:
            self._clock.sleep(step.pause)
            self.take(step.then)

    def _take_single(self, step):
        [request] = step.requests
        if request.action == "read_on":
            request = replace(request, about=self._long_call_for(request))
        for _ in range(step.repeats):
            [done, *_] = self._at_once([request] * step.crowd)
        if done.reply.get("status") == "awaiting_approval":
            for actions in step.decisions:
                self._at_once([replace(request, action=each, about=done.reply["id"]) for each in actions])
        if request.action == "erase" and request.person is None:
            self.set_secrets(request.environment, request.account, request.token)
        return done

    def _follow(self, link, call):
        """The person connects, as the call's error has asked."""
        request = Exchange("connect", "drive", call.account, call.person, token=call.reply["id"])
        request = replace(request, environment=call.environment, shows=call.shows, via=call.via)
        # It began when the link was made.
        self._record(request, call.sent, *self._connecting.connect(request, link))

    def _long_call_for(self, reader):
        """Mostly one of the reader's own, also from before an erasure."""
        recent = list(self._long_calls)
        own = [call for call in recent if call.scope == reader.scope]
        calls = own if own and random.random() < 0.8 else recent
        return random.choice(calls).reply["id"] if calls else "none"

    def _at_once(self, requests):
        if len(requests) == 1:
            return [self._exchange(requests[0])]
        with ThreadPoolExecutor(len(requests)) as crowd:
            return list(crowd.map(self._exchange, requests))

    def _exchange(self, request):
        return self._record(request, self._clock.now(), *self._send(request))

    def _record(self, request, sent, status, reply):
        exchange = self._ended(request, sent, status, reply)
        self._history.exchanges.append(exchange)
        return exchange

    def _take_turn(self, requests):
        calls = [_in_a_turn(request) for request in requests]
        sent = self._clock.now()
        status, reply = self._gateway.as_caller(requests[0], "POST", "/calls", {"calls": calls})
        items = reply["items"] if status == 200 else [{"problem": reply}] * len(requests)
        exchanges = []
        for request, item in zip(requests, items, strict=True):
            reply = item.get("problem", item)
            status = reply["status"] if "problem" in item else 202 if "run" in reply["status"] else 200
            exchanges.append(self._ended(request, sent, status, reply))
        self._history.exchanges += exchanges
        return exchanges

    def _ended(self, request, sent, status, reply):
        exchange = replace(request, sent=sent, status=status, reply=reply)
        if reply.get("status") == "run":
            self._run_here(exchange)
        exchange.answered = self._clock.now()
        if exchange.action == "read" and exchange.tool in agent.LONG and reply.get("status") == "succeeded":
            self._long_calls.append(exchange)
        return exchange

    def _run_here(self, call):
        """A `caller` tool's function runs in this process, and the reply to its result is the call's."""
        arguments = call.reply["run"]["arguments"]
        try:
            status, result = self._shop.serve(
                Visit.by(*call.scope), call.tool, agent.FIRST_EDITION, arguments
            )
        except ConnectionAbortedError:
            return  # The caller has died, and reports nothing.
        body = {"result": result} if status == 200 else {"error": {"message": "No", "status": status}}
        path = f"/calls/{call.reply['id']}/result"
        call.status, call.reply = self._gateway.as_caller(call, "POST", path, body)
        call.ran_in_caller = True

    def _send(self, request):
        get = partial(self._gateway.as_caller, request, "GET")
        match request.action:
            case "read" | "write" | "find":
                return self._gateway.call(request, *_tool_and_arguments(request))
            case "read_on":
                return self._read_on(request)
            case "context":
                status, context = get("/context?tokens=40000")
                return status, _entries(context) if status == 200 else context
            case "recall":
                # Anyone's call, also from before an erasure.
                return get(f"/calls/{random.choice(self._history.exchanges[-300:]).reply.get('id', 'none')}")
            case "connect" if request.shows == "another's code":
                [other] = set(PEOPLE) - {request.person}
                return self._connecting.connect(request, finisher=replace(request, person=other))
            case "connect":
                return self._connecting.connect(request)
            case "disconnect":
                return self._connecting.disconnect(request)
        return self._changes.make(request)

    def _read_on(self, request):
        """Reads page after page. The reply has their whole, and the first one's notice."""
        pages, offset = [], 0
        while offset is not None:
            status, reply = self._gateway.call(
                request, "read_result", {"id": request.about, "offset": offset}
            )
            if reply.get("status") != "succeeded":
                return status, reply
            pages.append(reply["result"])
            offset = pages[-1]["next_offset"]
        text = "".join(page["result"] for page in pages)
        try:
            whole = json.loads(text, object_hook=abridged)
        except ValueError:
            whole = text
        return status, reply | {"result": whole, "notice": pages[0].get("notice")}


def _tool_and_arguments(request):
    if request.action == "find":
        return "find_tools", {"query": request.tool}
    arguments = {"order": request.order, **request.extra}
    if request.action == "write":
        arguments |= {"token": request.token, "mishap": request.mishap}
    if request.through:
        return request.through, {"tool": request.tool, "arguments": arguments}
    return request.tool, arguments


def _in_a_turn(request):
    tool, arguments = _tool_and_arguments(request)
    call = {"tool": tool, "arguments": arguments, "refresh": request.refresh, "max_age": request.max_age}
    return call | {"idempotency_key": request.token if request.keyed else None}


def _entries(context):
    """Each entry with the visits that its part of the text shows."""
    parts = context["text"].split("<call ")[1:]
    pairs = zip(context["entries"], parts, strict=True)
    return {"entries": [entry | {"visits": visits_in(part)} for entry, part in pairs]}
