"""Fetching ahead: the calls that `prefetch` rules ask for, which a worker makes while the model thinks.

A stack has a few slots for this, and a worker is woken only with one in hand. So prefetching never takes
more Lambda instances than there are slots, and an event that comes late or twice finds its slot gone.
"""

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct, structs

from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import JsonObject, as_input, decode, digest, encode
from toolstash.definitions.scope import Scope
from toolstash.rules.expressions import ExpressionError
from toolstash.rules.large_results.readable import as_data
from toolstash.rules.metering import Meter
from toolstash.rules.prefetch import arguments_to_fetch, new_meter
from toolstash.rules.snapshots import Snapshot
from toolstash.rules.trace_context import TraceContext
from toolstash.services import telemetry
from toolstash.services.answers import Answer
from toolstash.services.auth.session import Session, reopen_session
from toolstash.services.call import Call
from toolstash.services.calls.preparing import CallRequest, new_call, prepare_one
from toolstash.services.errors import Refused
from toolstash.services.history.record import record_one
from toolstash.services.pipeline.answer import answer
from toolstash.services.pipeline.closing import Ended, close
from toolstash.services.pipeline.inputs import argument_references
from toolstash.services.request_context import PREFETCH, Requester
from toolstash.services.retries import within
from toolstash.services.runtime import Runtime
from toolstash.store.addresses import Address, ScopeAddresses, prefetch_slot
from toolstash.store.errors import StoreUnavailable

# By then the model has had its say, and no fetch is started.
USEFUL_SECONDS = 10
# A reply waits no longer than this for the worker to be woken.
_WAKING_SECONDS = 1
_RECORDING_SECONDS = 5
_SLOTS_TRIED = 4
_AT_ONCE = 4


class Fetch(Struct, frozen=True):
    tool: str
    arguments: JsonObject
    # The tool whose rule asks for it.
    after: str


class Errand(Struct, frozen=True):
    """A turn's fetches, and for whom they are."""

    agent: str
    # The snapshot's. An edit or an erasure makes another, and so ends the errand.
    version: str
    scope: Scope
    conversation: str | None
    key_id: str
    trace_context: TraceContext | None
    fetches: list[Fetch]
    expires_at: float


def errand_after(
    at: ScopeAddresses,
    answers: Iterable[Answer],
    key_id: str,
    trace_context: TraceContext | None,
    may_call: Callable[[str], bool] = lambda _: True,
) -> Errand | None:
    """What the rules of these calls ask for. `may_call` only spares a wake-up: the worker checks the key."""
    fetches: dict[str, Fetch] = {}
    meter = new_meter()
    for answered in answers:
        for fetch in _asked_for(at.snapshot, answered, may_call, meter):
            fetches.setdefault(digest(fetch.tool, as_input(fetch.arguments)), fetch)
    if not fetches:
        return None
    return Errand(
        agent=at.snapshot.name,
        version=at.snapshot.version,
        scope=at.scope,
        conversation=at.conversation,
        key_id=key_id,
        trace_context=trace_context,
        fetches=list(fetches.values())[: limits.TURN_PREFETCHES],
        expires_at=time.time() + USEFUL_SECONDS,
    )


def send_to_worker(runtime: Runtime, errand: Errand, deadline: float) -> None:
    """Near the request's deadline nobody is woken, since waiting could cost the caller its reply."""
    if time.time() + _WAKING_SECONDS > deadline:
        return
    with telemetry.tolerating_store_trouble("waking the worker to prefetch"):
        within(_WAKING_SECONDS, partial(_wake_worker, runtime, errand))


def receive(runtime: Runtime, event: JsonObject) -> None:
    errand, slot = msgspec.convert(decode(event["errand"]), Errand), prefetch_slot(event["slot"])
    me = secrets.token_hex(8)
    with telemetry.tolerating_store_trouble("prefetching"):
        if runtime.store.locks.take_over(slot, event["holder"], me, _ends_by(errand)):
            _fetch_all(runtime, errand, slot, me)


def carry_out_here(runtime: Runtime, errand: Errand) -> None:
    """For a worker, after a long or approved call of its own."""
    me = secrets.token_hex(8)
    with telemetry.tolerating_store_trouble("prefetching"):
        number = _take_slot(runtime, me, _ends_by(errand))
        if number is not None:
            _fetch_all(runtime, errand, prefetch_slot(number), me)


def _asked_for(
    snapshot: Snapshot, answered: Answer, may_call: Callable[[str], bool], meter: Meter
) -> Iterator[Fetch]:
    if not (answered.ok and (rules := snapshot.tools[answered.tool].prefetch)):
        return
    result = None if answered.hidden else as_data(answered.result)
    for rule in rules:
        if not (snapshot.tools[rule.tool].is_reused and may_call(rule.tool)):
            continue
        try:
            for arguments in arguments_to_fetch(rule, answered.arguments, result, meter):
                yield Fetch(rule.tool, arguments, answered.tool)
        except ExpressionError:
            _report_misfit(snapshot.name, answered.tool, rule.tool)


def _report_misfit(agent: str, after: str, tool: str) -> None:
    telemetry.logger().warning("prefetch rule does not fit", agent=agent, after=after, tool=tool)


def _wake_worker(runtime: Runtime, errand: Errand) -> None:
    holder = secrets.token_hex(8)
    number = _take_slot(runtime, holder, errand.expires_at)
    if number is None:
        return
    # As text, since Lambda's runtime would round a long number.
    text = encode(structs.asdict(errand) | {"fetches": [structs.asdict(each) for each in errand.fetches]})
    event = {"action": PREFETCH, "slot": number, "holder": holder, "errand": text}
    try:
        runtime.wake_worker(event | {"request_id": telemetry.request_id()})
    except StoreUnavailable:
        runtime.store.locks.release(prefetch_slot(number), holder)
        raise


def _take_slot(runtime: Runtime, holder: str, until: float) -> int | None:
    slots = range(runtime.prefetch_workers)
    for number in random.sample(slots, min(len(slots), _SLOTS_TRIED)):
        if runtime.store.locks.acquire(prefetch_slot(number), holder, until):
            return number
    telemetry.count("PrefetchesDropped")
    return None


def _ends_by(errand: Errand) -> float:
    return errand.expires_at + limits.REQUEST_SECONDS + _RECORDING_SECONDS


def _fetch_all(runtime: Runtime, errand: Errand, slot: Address, holder: str) -> None:
    stopped = threading.Event()

    def fetch_unless_stopped(fetch: Fetch) -> None:
        if stopped.is_set() or time.time() > errand.expires_at:
            return
        try:
            if not _fetch(runtime, errand, fetch):
                stopped.set()
        except StoreUnavailable as error:
            telemetry.report_store_trouble(error, "prefetching")
            stopped.set()

    try:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(fetch_unless_stopped, errand.fetches))
    finally:
        runtime.store.locks.release(slot, holder)


def _fetch(runtime: Runtime, errand: Errand, fetch: Fetch) -> bool:
    """Make one call, for which the key and the definition are checked anew. False if no more may be made."""
    session = reopen_session(runtime, errand.agent, errand.key_id)
    if session is None or session.snapshot.version != errand.version:
        return False
    # It is refused if somebody else is running it.
    with suppress(Refused, Invalid):
        call = _new_call(session, errand, fetch)
        if call and isinstance(ended := answer(call), Ended) and not ended.answer.hit:
            return not _met_upstream_trouble(record_one(call, close(ended)))
    return True


def _new_call(session: Session, errand: Errand, fetch: Fetch) -> Call | None:
    snapshot = session.snapshot
    at = ScopeAddresses(snapshot, errand.scope, errand.conversation)
    try:
        prepared = prepare_one(
            session, at, CallRequest(fetch.tool, fetch.arguments, trace_context=errand.trace_context)
        )
    except Invalid:
        _report_misfit(snapshot.name, fetch.after, fetch.tool)
        return None
    plan = prepared.plan
    # For a tool that does both, this is the plan of this very call.
    if plan.may_write or not plan.ttl:
        return None
    # A cache's ID among the arguments would let a result choose what is sent from a cache.
    if argument_references(plan, prepared.arguments):
        return None
    if snapshot.plans[fetch.after].is_summarized:
        # Its arguments are part of a call that the history isn't to keep.
        plan = structs.replace(plan, is_summarized=True)
    session.reads.fetch(prepared.opening.addresses)
    call = new_call(session, prepared)
    context = structs.replace(
        call.context, requester=Requester(errand.key_id, PREFETCH, prefetched_after=fetch.after)
    )
    return structs.replace(call, context=context, plan=plan, checks_hit=False, waits_until=call.started)


def _met_upstream_trouble(answered: Answer) -> bool:
    """One tool's `limit` is no reason to stop fetching another's."""
    error = answered.error or answered.notes.outage
    is_own_limit = error is not None and error.code == "rate_limited" and error.status is None
    return not is_own_limit and (answered.cause == "outage" or answered.cache.status == "stale")
