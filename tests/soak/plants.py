"""Faults to plant in the handlers' code, each with the traffic that should bring it out."""

import json
import random
from collections.abc import Callable
from contextlib import nullcontext
from pkgutil import resolve_name
from typing import NamedTuple
from unittest.mock import patch

from msgspec import structs

from tests.soak.mix import Mix


class Plant(NamedTuple):
    # The violation that the checker must find.
    kind: str
    mix: Mix
    target: str
    # From what the target was, what it is to be.
    change: Callable

    def patch(self):
        owner, _, name = self.target.rpartition(".")
        owner = resolve_name(owner)
        return patch.object(owner, name, self.change(getattr(owner, name)))


def sown_in_the_server(name):
    """Stdio servers are started by the local server itself, and not by a handler."""
    is_there = name and PLANTS[name].target.startswith("toolstash.stdio")
    return PLANTS[name].patch() if is_there else nullcontext()


def _mix(reads="get_order", writes="update_order", **steps):
    orders, steps = {"1": 1}, steps or {"read": 4, "write": 1}
    return Mix(steps, {reads: 1}, {writes: 1}, orders, orders, {"production": 1}, narrow_keys=0)


def _giving(value):
    return lambda _: lambda *_, **__: value


def _giving_its_second_argument(_):
    return lambda _, second: second


def _called_with(**fixed):
    """The function, with those keyword arguments whatever it was given."""
    return lambda function: lambda *arguments, **options: function(*arguments, **options | fixed)


def _for_one(**scope):
    """A method of ScopeAddresses that takes every account, or every person, for the same."""
    return lambda method: lambda at, *rest: method(at._replace(scope=at.scope._replace(**scope)), *rest)


def _twice(function):
    def twice(*arguments, **options):
        function(*arguments, **options)
        return function(*arguments, **options)

    return twice


def _days_off(clock):
    seconds = random.uniform(-1e6, 1e6)
    return lambda: clock() + seconds


def _never_waiting(next_move):
    def move(*arguments):
        wanted = next_move(*arguments)
        return type(wanted).RUN_UNSTORED if wanted.name == "WAIT" else wanted

    return move


def _with_the_first_env(answer):
    envs = []

    def answer_from_one_process(servers, suffix, event):
        envs.append(event["env"])
        return answer(servers, suffix, event | {"env": envs[0]})

    return answer_from_one_process


def _tidying(accept_arguments):
    def tidy(plan, arguments):
        return accept_arguments(plan, json.loads(json.dumps(arguments, sort_keys=True).replace("2.0", "2")))

    return tidy


def _with_no_basis_for_a_prefetch(why_unusable):
    """Its result then rests on whatever holds when it is looked up."""

    def why(provenance, then, now, *rest):
        return why_unusable(provenance, now if provenance.prefetched_after else then, now, *rest)

    return why


def _for_another_person(fetch):
    def fetch_elsewhere(runtime, errand, wanted):
        return fetch(runtime, structs.replace(errand, scope=errand.scope._replace(person="user-2")), wanted)

    return fetch_elsewhere


def _as_if_by_call_tool(prepare):
    return lambda access, at, request, _: prepare(access, at, request, "call_tool")


def _anyones_record(session, _, call_id):
    return session.runtime.store.history.find(session.snapshot.uid, call_id)


_STORE, _SERVICES, _RULES = "toolstash.store", "toolstash.services", "toolstash.rules"
_ADDRESSES = f"{_STORE}.addresses.ScopeAddresses"
_BEHIND = "behind a write"
_TALK = _mix(read=4, write=1, context=3)._replace(conversations=1)
_ERASING = _mix("get_terms", read=4, erase=1)
_READING_ON = _mix("get_manual", read=4, read_on=6, write=1)
_BROWSING = _mix(browse=1)._replace(hasty_browsers=1)
_CONNECTED = _mix("get_by_connection", read=1)._replace(orders_read=dict.fromkeys("123456789", 1))

PLANTS = {
    "lost-stamps": Plant(_BEHIND, _mix(), f"{_STORE}.stamps.Stamps.bump", _giving(set())),
    "lost-idempotency-keys": Plant(
        "repeated write", _mix(write=1), f"{_STORE}.idempotency.Idempotency.claim", _giving(True)
    ),
    "no-redaction": Plant(
        "secret in a reply", _mix(), f"{_RULES}.redaction.Redactor.value", _giving_its_second_argument
    ),
    "secrets-keep-their-version": Plant(
        "behind a secret change",
        _mix("get_terms", read=5, secret=1),
        f"{_STORE}.secrets.Secrets.seal",
        _called_with(version="1"),
    ),
    "accounts-share-secrets": Plant("another's secret", _mix(), f"{_ADDRESSES}.secret", _for_one(account="")),
    "tokens-stored-unsealed": Plant(
        "secret in an item",
        _mix("get_profile", read=1),
        f"{_STORE}.payloads.Payloads.dump",
        _called_with(seal_to=None),
    ),
    "refresh-tokens-not-saved": Plant(
        "spent refresh token",
        _mix("get_profile", read=1),
        f"{_SERVICES}.credentials.refresh_tokens.save",
        _giving(None),
    ),
    "parents-inherit-nothing": Plant(
        _BEHIND, _mix("summarize"), f"{_SERVICES}.call.Effects.inherit", _giving(None)
    ),
    "lost-denials": Plant(
        "ran unapproved", _mix(approval=1), f"{_STORE}.pending.PendingCalls.close_unapproved", _giving(True)
    ),
    "people-share-conversations": Plant(
        "another scope", _TALK, f"{_ADDRESSES}.conversation_key", _for_one(person="")
    ),
    "contexts-never-outdated": Plant(
        _BEHIND, _TALK, f"{_SERVICES}.conversations.read._Reader._is_overtaken", _giving(False)
    ),
    "turns-in-any-order": Plant(
        "out of turn",
        _mix(turn=1)._replace(turn_writes=0.2),
        f"{_SERVICES}.calls.turns._conflict",
        _giving(False),
    ),
    "mcp-calls-sent-twice": Plant(
        "repeated write",
        _mix(writes="update_by_mcp", write=1),
        "toolstash.runners.mcp.client.Client.call_tool",
        _twice,
    ),
    "callers-leave-no-marks": Plant(
        _BEHIND,
        _mix("get_in_caller", "update_in_caller"),
        f"{_SERVICES}.pipeline.in_caller.marked",
        _giving_its_second_argument,
    ),
    "stale-whatever-happened": Plant(
        _BEHIND,
        _mix("get_rate", read=2, write=1),
        f"{_SERVICES}.pipeline.outages.may_serve_stale",
        _giving(True),
    ),
    "erasures-hide-nothing": Plant(
        "erased data served", _ERASING, f"{_STORE}.erased.Erased.covers", _giving(False)
    ),
    "erasures-delete-nothing": Plant(
        "erased data kept", _ERASING, f"{_STORE}.erasures.Erasures.delete_page", _giving(([], None))
    ),
    "writes-stay-in-their-account": Plant(
        _BEHIND, _mix("get_stock"), f"{_STORE}.addresses.stamp_owner", lambda _: lambda _, scope: scope[:2]
    ),
    "clocks-days-apart": Plant("past its window", _mix("get_price", read=1), "time.time", _days_off),
    "stamps-swept-early": Plant(_BEHIND, _mix("get_stock"), f"{_STORE}.stamps._STAMP_SECONDS", lambda _: -10),
    "nobody-waits": Plant(
        "stampede", _mix(crowd=1), f"{_RULES}.leases.LeaseWaiter.next_move", _never_waiting
    ),
    "environments-share-secrets": Plant(
        "another's secret",
        _mix(read=1)._replace(environments={"production": 1, "staging": 1}),
        f"{_ADDRESSES}.secret",
        _for_one(environment="production"),
    ),
    "limits-count-nothing": Plant(
        "past its limit",
        _CONNECTED._replace(reads={"get_quota": 1}),
        f"{_STORE}.rate_limits.RateLimits.take",
        _giving(True),
    ),
    "webhooks-drop-nothing": Plant(
        "behind an invalidation", _mix(read=4, webhook=1), f"{_SERVICES}.webhooks.invalidate", _giving(None)
    ),
    "sign-ins-share-an-account": Plant(
        "another scope", _mix(read=1), f"{_SERVICES}.auth.sign_in._claim", _giving("account-1")
    ),
    "arguments-tidied": Plant(
        "altered arguments", _mix(write=1), f"{_SERVICES}.calls.preparing.accept_arguments", _tidying
    ),
    "anyone-reads-on": Plant(
        "another scope", _READING_ON, f"{_SERVICES}.calls.polling.own_record", lambda _: _anyones_record
    ),
    "readers-hear-of-no-write": Plant(_BEHIND, _READING_ON, f"{_SERVICES}.reading.changes", _giving([])),
    "call-read-tool-writes": Plant(
        "let through",
        _mix(intrusion=1, read=3),
        f"{_SERVICES}.calls.preparing._prepare_found",
        _as_if_by_call_tool,
    ),
    "search-ignores-the-key": Plant(
        "wrong tools found",
        _mix(turn=1)._replace(turn_searches=0.5, narrow_keys=1),
        f"{_SERVICES}.auth.session.Access.may_call",
        _giving(True),
    ),
    "prefetches-have-no-basis": Plant(
        _BEHIND, _BROWSING, f"{_SERVICES}.pipeline.lookup.why_unusable", _with_no_basis_for_a_prefetch
    ),
    "prefetches-for-another-person": Plant(
        "unasked call", _BROWSING, f"{_SERVICES}.calls.prefetching._fetch", _for_another_person
    ),
    "envs-share-a-process": Plant(
        "another scope",
        _mix("get_by_stdio", read=1),
        "toolstash.stdio.servers.Servers.answer",
        _with_the_first_env,
    ),
    "statements-all-read": Plant(
        _BEHIND, _mix("query", "query"), f"{_RULES}.call_kinds._kind_of_text", _giving("read")
    ),
    "people-share-connections": Plant(
        "another's secret", _CONNECTED, f"{_ADDRESSES}.secret", _for_one(person="")
    ),
    "renewals-sent-twice": Plant(
        "spent refresh token", _CONNECTED, "toolstash.runners.oauth.provider.Requests.renew", _twice
    ),
}
