"""Runs an `http` tool."""

from dataclasses import replace

from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.http.reply import outcome_of
from toolstash.runners.http.request import build_request
from toolstash.runners.job import Job
from toolstash.runners.net.redirects import MAX_REDIRECTS, redirected
from toolstash.runners.net.transport import NoReply, Request, exchange


def run(job: Job) -> Outcome:
    assert job.tool.http
    try:
        request = build_request(job.tool.http, job)
    except CallFailed as refusal:
        return Outcome(error=refusal.failure)
    return _send(request, job, MAX_REDIRECTS)


def _send(request: Request, job: Job, redirects_left: int) -> Outcome:
    assert job.tool.http
    try:
        reply = exchange(request, job.allowed_networks, job.tool_deadline)
    except CallFailed as failed:
        return Outcome(error=failed.failure, unsettled=isinstance(failed, NoReply))
    following = redirected(request, reply) if redirects_left else None
    if not following:
        return outcome_of(reply, wants_text=job.tool.http.response == "text", is_write=job.tool.is_write)
    outcome = _send(following, job, redirects_left - 1)
    if outcome.error and not request.repeatable and reply.status not in (307, 308):
        return replace(outcome, error=_after_delivery(outcome.error, reply.status))
    return outcome


def _after_delivery(failure: CallError, status: int) -> CallError:
    """Keeps the redirect's status: a 401 here would get the write sent again with a new credential."""
    message = f"The request was delivered and answered with {status}; only fetching its result failed."
    return replace(failure, message=f"{message} {failure.message}", status=status)
