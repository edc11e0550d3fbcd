"""Faults to plant in the handlers' code, each with the traffic that should bring it out."""

import random
from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple

from tests.soak.plan import Mix


class Plant(NamedTuple):
    # The violation that the checker must find.
    kind: str
    mix: Mix
    target: str
    # From what the target was, what it is to be.
    change: Callable

    def sow(self):
        owner, _, name = self.target.rpartition(".")
        owner = resolve_name(owner)
        setattr(owner, name, self.change(getattr(owner, name)))


def _mix(reads="get_order", writes="update_order", **steps):
    return Mix(steps or {"read": 4, "write": 1}, {reads: 1}, {writes: 1}, {"1": 1}, {"1": 1})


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


_STORE, _SERVICES, _RULES = "toolstash.store", "toolstash.services", "toolstash.rules"
_ADDRESSES = f"{_STORE}.addresses.ScopeAddresses"
_BEHIND = "behind a write"
_TALK = _mix(read=4, write=1, context=3)._replace(conversations=1)
_ERASING = _mix("get_terms", read=4, erase=1)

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
}
