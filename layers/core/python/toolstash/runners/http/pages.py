"""Fetches a list page by page. All pages share the tool's one timeout, and one result's limit of size."""

from dataclasses import replace

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, as_text
from toolstash.definitions.kinds.http import Paginate
from toolstash.protocol.replies import CallError
from toolstash.rules.expressions import ExpressionError, evaluate, holds
from toolstash.rules.outcome import CallFailed, Outcome
from toolstash.runners.http.next_pages import Pager
from toolstash.runners.http.reply import bad_reply
from toolstash.runners.http.sending import Sent, send
from toolstash.runners.job import Job
from toolstash.runners.net.transport import Request

_TOO_LARGE = "The pages are larger than 4 MB together. Ask for less, or lower the tool's `max_pages`."
_NO_LIST = (
    "The page holds no list where `paginate.items` says. If an empty page leaves its list out, "
    "end that expression with || `[]`."
)
_REPEATED = "The service sent the same page twice. Check the tool's `paginate.next`."


class _PageFailed(Exception):
    def __init__(self, error: CallError | None) -> None:
        assert error
        self.error = error


def fetch_pages(paginate: Paginate, request: Request, pager: Pager, job: Job) -> Sent:
    """The first page's exchange, with the outcome of them all."""
    first = sent = send(request, job, "json")
    pages: list[list[Json]] = []
    requests, room = [request], limits.RESULT_BYTES
    try:
        while True:
            items = _items(sent, paginate, job)
            following = pager.after(sent)
            is_circling = following and following.request in requests
            if is_circling and items and items in pages:
                raise _PageFailed(CallError("bad_reply", _REPEATED))
            pages.append(items)
            # A cursor that stays the same, as a scroll's does, ends with an empty page.
            if is_circling and not items:
                following = None
            if not (following and following.request and len(pages) < paginate.max_pages):
                break
            room -= len(sent.reply.body) if sent.reply else 0
            requests.append(following.request)
            sent = send(following.request, job, "json", room)
    except _PageFailed as failed:
        error = failed.error
    except CallFailed as failed:
        error = failed.failure
    except ExpressionError as mistake:
        error = CallError("bad_expression", f"{mistake}.")
    else:
        joined = Outcome(
            [item for page in pages for item in page],
            next_page=following.parameters if following else None,
            incomplete=sent.outcome.incomplete and not following,
        )
        return replace(first, outcome=joined)
    message = f"Page {len(pages) + 1}: {error.message}" if pages else error.message
    return replace(first, outcome=Outcome(error=replace(error, message=message)))


def _items(sent: Sent, paginate: Paginate, job: Job) -> list[Json]:
    outcome, page = sent.outcome, sent.outcome.result
    if outcome.error or not sent.reply:
        raise _PageFailed(outcome.error)
    if outcome.oversized:
        raise CallFailed("result_too_large", _TOO_LARGE)
    if sent.reply.status == 202:
        raise _PageFailed(bad_reply(sent.reply, "The service has not got the page ready yet.").error)
    if job.tool.fails_when and holds(job.tool.fails_when, page):
        raise _PageFailed(
            CallError("fails_when", "The tool's reply says that it failed.", body=as_text(page))
        )
    if page is None:
        return []
    items = evaluate(paginate.items, page) if paginate.items else page
    if not isinstance(items, list):
        raise _PageFailed(bad_reply(sent.reply, _NO_LIST).error)
    return items
