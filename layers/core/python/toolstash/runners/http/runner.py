"""Runs an `http` tool."""

from dataclasses import replace
from urllib.parse import quote, urljoin

from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.http.reply import outcome_of
from toolstash.runners.http.request import build_request
from toolstash.runners.job import Job
from toolstash.runners.net.transport import NoReply, Reply, Request, exchange, origin_of

_REDIRECTS = 5


def run(job: Job) -> Outcome:
    assert job.tool.http
    try:
        request = build_request(job.tool.http, job)
    except CallFailed as refusal:
        return Outcome(error=refusal.failure)
    return _send(request, job, _REDIRECTS)


def _send(request: Request, job: Job, redirects_left: int) -> Outcome:
    assert job.tool.http
    try:
        reply = exchange(request, job.allowed_networks, job.tool_deadline)
    except CallFailed as failed:
        return Outcome(error=failed.failure, unsettled=isinstance(failed, NoReply))
    following = _redirected(request, reply) if redirects_left else None
    if not following:
        return outcome_of(reply, wants_text=job.tool.http.response == "text", is_write=job.tool.is_write)
    outcome = _send(following, job, redirects_left - 1)
    if outcome.error and not request.repeatable and reply.status not in (307, 308):
        return replace(outcome, error=_after_delivery(outcome.error, reply.status))
    return outcome


def _redirected(request: Request, reply: Reply) -> Request | None:
    """The request that a redirect asks for, if it may be sent."""
    if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
        return None
    # http.client reads headers as Latin-1, so this gives back the bytes that the server sent.
    location = quote(reply.headers["Location"].strip(), safe="/?#:@!$&'()*+,;=%[]", encoding="latin-1")
    try:
        url = urljoin(request.url, location)
        if origin_of(url) != origin_of(request.url):
            return None
    except (CallFailed, ValueError):
        return None
    if reply.status in (307, 308) or request.method in ("GET", "HEAD"):
        return replace(request, url=url)
    if reply.status == 301:
        # The request was not carried out, and a GET in its place would pass for its success.
        return None
    headers = {name: value for name, value in request.headers.items() if name.lower() != "content-type"}
    return replace(request, method="GET", url=url, headers=headers, body=None)


def _after_delivery(failure: CallError, status: int) -> CallError:
    """Keeps the redirect's status: a 401 here would get the write sent again with a new credential."""
    message = f"The request was delivered and answered with {status}; only fetching its result failed."
    return replace(failure, message=f"{message} {failure.message}", status=status)
