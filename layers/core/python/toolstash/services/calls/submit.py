"""Top-level calls, from their request to their replies. Start reading at `submit_turn`."""

import time
from collections.abc import Sequence
from functools import partial

from msgspec import structs

from toolstash.protocol.replies import CallReply
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Bearer, Session, expected_access, open_session
from toolstash.services.calls import turns
from toolstash.services.calls.preparing import (
    CallRequest,
    Prepared,
    Rejected,
    Reply,
    Step,
    calling_at,
    new_call,
    opening_addresses,
    prepare,
)
from toolstash.services.calls.reply_room import ReplyRoom
from toolstash.services.history.record import Ended, Requester, record
from toolstash.services.pipeline.lookup import Hit, Run, first_look
from toolstash.store.errors import StoreUnavailable
from toolstash.store.table import ReadSet


def submit_turn(
    bearer: Bearer,
    agent: str,
    requested: RequestedScope,
    requests: Sequence[CallRequest],
    stop_early: bool = False,
) -> list[Reply]:
    """Answer calls as if they were made one after another. Hits take one read and one write in all."""
    # 1. Guess the key and the definition, and from them the items that the calls need. Nothing is read yet.
    expected = expected_access(bearer, agent)
    steps = prepare(expected, requested, requests) if expected else [[]]
    # 2. Authenticate, in one read that brings those items too. Only a session can write.
    session = open_session(bearer, agent, also_read=opening_addresses(steps[0]))
    if not (expected and expected.snapshot is session.snapshot and expected.principal == session.principal):
        steps = prepare(session, requested, requests)
    if not all(isinstance(each, Prepared) for step in steps for each in step):
        # What is wrong with the key or the scope is wrong with the whole request.
        calling_at(session, requested)
    replies: list[Reply] = []
    room = ReplyRoom(session, requested, steps) if len(requests) > 1 else None
    for step in steps:
        if replies:
            plans = [each.plan for each in step if isinstance(each, Prepared)]
            if late := turns.held_back(replies, stop_early) or turns.out_of_time(session, plans):
                return replies + [late] * (len(requests) - len(replies))
            session = structs.replace(session, reads=ReadSet(session.runtime.store.table))
        # 3. Look each call up, and run those that miss. 4. Record them all.
        recorded = _recorded(_answered(session, requested, step, room))
        replies += [session.shown(each) if isinstance(each, CallReply) else each for each in recorded]
    return replies


def submit_call(bearer: Bearer, agent: str, requested: RequestedScope, request: CallRequest) -> CallReply:
    """A turn of one, which raises its refusal."""
    [reply] = submit_turn(bearer, agent, requested, [request])
    if isinstance(reply, Exception):
        raise reply
    return reply


def _answered(
    session: Session, requested: RequestedScope, step: Step, room: ReplyRoom | None
) -> list[Ended | Reply]:
    try:
        session.reads.fetch(opening_addresses(step))
    except StoreUnavailable as error:
        return [error] * len(step)
    looks = [_look(session, each, room) for each in step]
    hits = [each for each in looks if not isinstance(each, Run | None)]
    if len(hits) == len(step):
        return hits
    # Running takes most of the code, which a cold start that ends in hits needn't load.
    from toolstash.services.calls.misses import answer_or_refuse

    # The rest go side by side, each reading on for itself.
    rest = [
        partial(answer_or_refuse, structs.replace(session, reads=session.reads.copy()), requested, each, look)
        for each, look in zip(step, looks, strict=True)
        if isinstance(look, Run | None)
    ]
    works = [partial(room.fit_answer_of, work) for work in rest] if room else rest
    answered = iter(turns.side_by_side(works, session.deadline))
    return [next(answered) if isinstance(look, Run | None) else look for look in looks]


def _look(
    session: Session, prepared: Prepared | Rejected, room: ReplyRoom | None
) -> Ended | Reply | Run | None:
    """The call's end, if it is a hit and nothing more is to be done. Otherwise what was found."""
    if isinstance(prepared, Rejected) or prepared.request.idempotency_key is not None:
        return None
    if prepared.shares_step and time.time() > session.deadline:
        return turns.too_late()
    call = new_call(session, prepared)
    found = first_look(call)
    if isinstance(found, Hit) and not found.answer.filled:
        hit = Ended(call, found.answer, Requester(session.principal.id, prepared.request.source))
        return room.fit(hit) if room else hit
    # A hit's answer bears its call's ID, and the call that goes on will have another.
    return found if isinstance(found, Run) else None


def _recorded(answered: list[Ended | Reply]) -> list[Reply]:
    recorded = iter(record([each for each in answered if isinstance(each, Ended)]))
    return [next(recorded) if isinstance(each, Ended) else each for each in answered]
