"""Runs an `http` tool."""

from dataclasses import replace

from toolstash.definitions.kinds.http import Http
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.http.next_pages import Pager
from toolstash.runners.http.pages import fetch_pages
from toolstash.runners.http.reply import Wanted, bad_reply
from toolstash.runners.http.request import build_request
from toolstash.runners.http.sending import send
from toolstash.runners.http.texts import needs_members
from toolstash.runners.job import Job
from toolstash.runners.net.transport import Reply

_ONLY_TEXT = "The reply is text that isn't JSON, so `select` and `fails_when` can find nothing inside it."


def run(job: Job) -> Outcome:
    http = job.tool.http
    assert http
    try:
        request = build_request(http, job)
    except CallFailed as refusal:
        return Outcome(error=refusal.failure)
    pager = Pager(http, job, request)
    sent = (
        fetch_pages(http.paginate, request, pager, job)
        if http.paginate
        else send(request, job, _wanted(http, job))
    )
    outcome = sent.outcome
    if outcome.error or outcome.oversized or not sent.reply:
        return outcome
    if isinstance(outcome.result, str) and needs_members(job.tool):
        if not job.tool.is_write:
            return Outcome(error=bad_reply(sent.reply, _ONLY_TEXT))
        # The write was done. `select` leaves an incomplete result as it is.
        outcome = replace(outcome, incomplete=True)
    if not http.paginate and (following := pager.after(sent)):
        outcome = replace(outcome, next_page=following.parameters)
    return _with_headers(outcome, sent.reply, http.response_headers) if http.response_headers else outcome


def _wanted(http: Http, job: Job) -> Wanted:
    tool = job.tool
    is_looked_into = tool.select or tool.fails_when or tool.saves or job.makes_credential
    return http.response or ("data" if is_looked_into else "as_labelled")


def _with_headers(outcome: Outcome, reply: Reply, names: list[str]) -> Outcome:
    headers = {name: _header(reply, name) for name in names}
    if outcome.is_file:
        # It keeps the shape by which a file is known.
        return replace(outcome, result={"file": outcome.result["file"] | {"headers": headers}})
    return replace(outcome, result={"body": outcome.result, "headers": headers})


def _header(reply: Reply, name: str) -> str | None:
    values = reply.headers.get_all(name)
    # http.client reads headers as Latin-1. Those of today's servers are ASCII or UTF-8.
    return ", ".join(values).encode("latin-1").decode(errors="replace") if values else None
