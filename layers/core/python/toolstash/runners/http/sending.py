"""Sends a request, follows its redirects, and says truly what became of it."""

from dataclasses import dataclass, replace

from toolstash.definitions import limits
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.http.reply import Wanted, outcome_of
from toolstash.runners.job import Job
from toolstash.runners.net.redirects import MAX_REDIRECTS, redirected
from toolstash.runners.net.transport import NoReply, Reply, Request, exchange

# These answer a request that was carried out, where other redirects turn it away.
_SEE_OTHER = (302, 303)


@dataclass(frozen=True)
class Sent:
    # The last one, after any redirects.
    request: Request
    reply: Reply | None
    outcome: Outcome


def send(request: Request, job: Job, wanted: Wanted, limit: int = limits.RESULT_BYTES) -> Sent:
    delivered_with = None
    for redirects_left in range(MAX_REDIRECTS, -1, -1):
        try:
            reply = exchange(request, job.allowed_networks, job.tool_deadline, limit)
        except CallFailed as failed:
            sent = Sent(request, None, Outcome(error=failed.failure, unsettled=isinstance(failed, NoReply)))
            break
        if reply.status in _SEE_OTHER and not request.repeatable:
            delivered_with = delivered_with or reply.status
        following = redirected(request, reply) if redirects_left else None
        if not following:
            sent = Sent(request, reply, outcome_of(reply, wanted, is_write=job.tool.is_write))
            break
        request = following
    return replace(sent, outcome=_with_fate(sent.outcome, delivered_with, job.tool.is_write))


def _with_fate(outcome: Outcome, delivered_with: int | None, is_write: bool) -> Outcome:
    """A model repeats a write that seems simply to have failed, so it is told if there is more to know."""
    error = outcome.error
    if error and delivered_with:
        message = (
            f"The request was delivered and answered with {delivered_with}, so it has probably taken effect: "
            f"check before repeating it. Only fetching its result failed. {error.message}"
        )
        # With the redirect's status, since a 401 would get the write sent again with a new credential.
        return replace(outcome, error=replace(error, message=message, status=delivered_with), unsettled=True)
    return with_warning_if_unsettled(outcome) if is_write else outcome


def with_warning_if_unsettled(outcome: Outcome) -> Outcome:
    """For a write."""
    if not (outcome.error and outcome.unsettled):
        return outcome
    warning = "The request was sent and may have taken effect: check before repeating it."
    return replace(outcome, error=replace(outcome.error, message=f"{outcome.error.message} {warning}"))
