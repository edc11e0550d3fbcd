"""Running a request once per idempotency key."""

import time
from collections.abc import Callable

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import as_input, digest
from toolstash.definitions.scope import Scope
from toolstash.protocol.replies import NOT_CONNECTED, CallReply
from toolstash.services.auth.principal import check_label
from toolstash.services.auth.session import Session
from toolstash.services.call import Call
from toolstash.services.calls.background import withdraw
from toolstash.services.calls.polling import await_reply
from toolstash.services.errors import Conflict, OutOfTime
from toolstash.services.retries import until
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address, ScopeAddresses, record_address, started_at
from toolstash.store.errors import StoreUnavailable
from toolstash.store.history import CallRecord
from toolstash.store.idempotency import FirstCall, is_spent
from toolstash.store.items import Found, UnknownItem
from toolstash.store.pending import State

# A call is recorded before it runs, and never starts past its deadline. So one that has no record
# by then never ran, and never will.
_ABANDONED_SECONDS = limits.REQUEST_SECONDS + 4
# toolstash's own failures that have changed nothing, and that ask the caller to try again.
_TRY_AGAIN = ("rate_limited", "store_unavailable", "not_claimed", NOT_CONNECTED)


def first_call_of_repeat(
    session: Session, scope: Scope, key: str, sent: str, runner: str | None
) -> CallReply | None:
    """The reply to this very request, if it was made before: also where an edit would refuse it now."""
    check_label("The Idempotency-Key", key)
    first = session.reads.get(ScopeAddresses(session.snapshot, scope).idempotency_key(key), FirstCall)
    if not (first and first.ttl > time.time() and first.sent == sent):
        return None
    reply = _reply_of(session, first, runner)
    if reply and _leaves_key_free(reply):
        return None
    return reply


def once(
    session: Session,
    call: Call,
    key: str,
    sent: str,
    runner: str | None,
    first_reply: Callable[[], CallReply],
) -> CallReply:
    address = call.state.at.idempotency_key(key)
    request = digest(call.name, as_input(call.arguments))
    first = session.reads.find(address)
    for _ in until(session.began + limits.WAIT_SECONDS):
        if is_spent(first, call.state.at):
            raise Conflict("This Idempotency-Key has been used, and its call has since been erased.")
        if isinstance(first, UnknownItem) and _may_have_run(first):
            raise Conflict("This Idempotency-Key has been used, and what it stands for can't be read.")
        is_free = True
        if isinstance(first, FirstCall) and first.ttl > time.time():
            if first.request != request and first.sent != sent:
                raise Conflict("This Idempotency-Key was used for another tool or other arguments.")
            is_free = _is_abandoned(call, first)
            if not is_free and (reply := _reply_of(session, first, runner)):
                is_free = _leaves_key_free(reply)
                if not is_free:
                    return reply
        if is_free and _claim(call, address, first, request, sent):
            return _run(call, address, first_reply)
        first = call.store.table.find(address)
    raise StoreUnavailable("the first request with this Idempotency-Key has not been recorded")


def _reply_of(session: Session, first: FirstCall, runner: str | None) -> CallReply | None:
    return await_reply(session, first.call_id, limits.WAIT_SECONDS, approvals_too=False, runner=runner)


def _leaves_key_free(first: CallReply) -> bool:
    return first.error is not None and first.error.code in _TRY_AGAIN


def _is_abandoned(call: Call, first: FirstCall) -> bool:
    is_overdue = time.time() > started_at(first.call_id) + _ABANDONED_SECONDS
    return is_overdue and not _may_have_run(
        call.store.table.find(record_address(call.snapshot.uid, first.call_id))
    )


def _may_have_run(found: Found | None) -> bool:
    """What a newer release stored can't be read, and must not be taken for absent."""
    if isinstance(found, UnknownItem):
        return not found.is_erased
    return isinstance(found, CallRecord)


def _claim(call: Call, address: Address, seen: Found | None, request: str, sent: str) -> bool:
    try:
        return call.store.idempotency.claim(address, seen, call.id, request, sent, call.state.at.whose())
    except StoreUnavailable:
        _release(call, address)
        raise


def _run(call: Call, address: Address, first_reply: Callable[[], CallReply]) -> CallReply:
    try:
        return first_reply()
    except (StoreUnavailable, Invalid, OutOfTime):
        _release(call, address)
        raise


def _release(call: Call, address: Address) -> None:
    """Free the key of a request that was refused, so that trying again can work."""
    unstarted: State = "running"
    if call.plan.tool.approval:
        unstarted = "awaiting_approval"
    elif call.plan.is_deferred:
        unstarted = "queued"
    with tolerating_store_trouble("releasing an idempotency key"):
        if withdraw(call, unstarted):
            call.store.idempotency.release(address, call.id)
