"""Holding a tool's runs to its own `limit`, and to its upstream's."""

import math
import secrets
import time

from msgspec import structs

from toolstash.definitions.base import RateLimit
from toolstash.definitions.wording import count
from toolstash.protocol.replies import CallError
from toolstash.services.call import Call
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.rate_limits import Window

_MOST_TRIES = 5


def take_run(call: Call) -> CallError | None:
    """Count a run against each limit; the error if one has none left. Raises StoreUnavailable."""
    reads, token = call.state.reads, secrets.token_urlsafe(6)
    wanted = limits_on(call.state.at, call.name)
    if call.context.is_prefetch:
        # The last half of each is for callers.
        wanted = {address: structs.replace(limit, runs=limit.runs // 2) for address, limit in wanted.items()}
        if not all(limit.runs for limit in wanted.values()):
            return _left_to_callers(call)
    for _ in range(_MOST_TRIES):
        if not wanted:
            return None
        reads.read_again(list(wanted))
        windows = {address: reads.get(address, Window) for address in wanted}
        # A request that was sent twice may have been counted by its first copy.
        wanted = {
            address: limit
            for address, limit in wanted.items()
            if not ((window := windows[address]) and token in window.tokens)
        }
        for address, limit in wanted.items():
            if (window := windows[address]) and window.is_full(limit, time.time()):
                return _refusal(call, address, limit, window)
        for address, limit in list(wanted.items()):
            if call.store.rate_limits.take(address, windows[address], limit, token):
                del wanted[address]
    if wanted:
        raise StoreUnavailable("the rate limit's window keeps changing")
    return None


def is_at_limit(call: Call) -> bool:
    """Whether a run would be refused. Nothing is counted."""
    reads, limits = call.state.reads, limits_on(call.state.at, call.name)
    reads.read_again(list(limits))
    return any(
        (window := reads.get(address, Window)) and window.is_full(limit, time.time())
        for address, limit in limits.items()
    )


def limits_on(at: ScopeAddresses, tool: str) -> dict[Address, RateLimit]:
    """The tool's own limit and its upstream's, by the address of each one's window."""
    return {at.limit(subject, limit.per): limit for subject, limit in at.snapshot.rate_limits(tool).items()}


def _left_to_callers(call: Call) -> CallError:
    return CallError("rate_limited", f"`{call.name}` did not run: the rest of its limit is left to callers.")


def _refusal(call: Call, address: Address, limit: RateLimit, window: Window) -> CallError:
    if call.context.is_prefetch:
        return _left_to_callers(call)
    whose = "its limit"
    upstream = call.snapshot.tools[call.name].kind.upstream_name
    if address == call.state.at.limit(f"upstream:{upstream}", limit.per):
        whose = f"the limit that all tools of the upstream `{upstream}` share"
    runs = count(limit.runs, "run")
    message = f"`{call.name}` did not run: {whose} is {runs} in {limit.seconds} s per {limit.per}."
    return CallError("rate_limited", message, retry_after=max(math.ceil(window.ends - time.time()), 1))
