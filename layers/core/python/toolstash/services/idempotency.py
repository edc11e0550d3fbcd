"""Running a request once per idempotency key."""

import time
from collections.abc import Callable

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import JsonObject, digest
from toolstash.services.access import Session, check_label
from toolstash.services.call import Call
from toolstash.services.collecting import await_reply
from toolstash.services.deferral import is_deferred
from toolstash.services.errors import Conflict
from toolstash.services.patience import until
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import State, record_address, started_at
from toolstash.store.idempotency import FirstCall, idempotency_address
from toolstash.store.items import Address

# A call is recorded before it runs, and never starts past its deadline. So one that has no record
# by then never ran, and never will.
_ABANDONED_SECONDS = limits.REQUEST_SECONDS + 4


def once(session: Session, call: Call, key: str, first_reply: Callable[[], JsonObject]) -> JsonObject:
    check_label("The Idempotency-Key", key)
    address = idempotency_address(call.snapshot.uid, call.facts.scope, key)
    request = digest(call.name, call.arguments)
    first = session.reading.get(address, FirstCall)
    for _ in until(session.began + limits.WAIT_SECONDS):
        if first and first.ttl > time.time():
            if first.request != request:
                raise Conflict("This Idempotency-Key was used for another tool or other arguments.")
            if call.store.history.find(call.snapshot.uid, first.call_id):
                if reply := await_reply(session, first.call_id, limits.WAIT_SECONDS, approvals_too=False):
                    return reply
            elif time.time() > started_at(first.call_id) + _ABANDONED_SECONDS and _claim(
                call, address, first, request
            ):
                return _run(call, address, first_reply)
        elif _claim(call, address, first, request):
            return _run(call, address, first_reply)
        first = call.store.table.get(address, FirstCall)
    raise StoreUnavailable("the first request with this Idempotency-Key has not been recorded")


def _claim(call: Call, address: Address, seen: FirstCall | None, request: str) -> bool:
    try:
        return call.store.idempotency.claim(address, seen, call.id, request)
    except StoreUnavailable:
        _release(call, address)
        raise


def _run(call: Call, address: Address, first_reply: Callable[[], JsonObject]) -> JsonObject:
    try:
        return first_reply()
    except (StoreUnavailable, Invalid):
        _release(call, address)
        raise


def _release(call: Call, address: Address) -> None:
    """Free the key of a request that was refused, so that trying again can work."""
    unstarted: State = "queued" if is_deferred(call.id) else "running"
    if call.tool.approval:
        unstarted = "awaiting_approval"
    with tolerating_store_trouble("releasing an idempotency key"):
        if call.store.history.withdraw(record_address(call.snapshot.uid, call.id), unstarted):
            call.store.idempotency.release(address, call.id)
