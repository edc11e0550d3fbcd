"""Fetches a list page by page. All pages share the tool's one timeout, and one result's limit of size."""

from dataclasses import dataclass, replace

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json
from toolstash.definitions.kinds.http import Paginate
from toolstash.protocol.replies import CallError
from toolstash.rules.expressions import ExpressionError, evaluate
from toolstash.rules.outcome import Outcome
from toolstash.rules.soft_failures import looks_failed
from toolstash.rules.storability import declared_failure
from toolstash.runners.http.next_pages import NextPage, Pager
from toolstash.runners.http.reply import bad_reply
from toolstash.runners.http.sending import Sent, send
from toolstash.runners.job import Job
from toolstash.runners.net.transport import Request

_TOO_LARGE = "The pages are larger than 4 MB together. Ask for less, or lower the tool's `max_pages`."
_NO_LIST = (
    "The page holds no list where `paginate.items` says. If an empty page leaves its list out, "
    "end that expression with || `[]`."
)
_LOOKS_FAILED = (
    "The page has no items, and looks like a failure. If it is none, give the tool its own `fails_when`."
)
_REPEATED = "The service sent the same page twice. Check the tool's `paginate.next`."


@dataclass(frozen=True)
class _Page:
    request: Request
    sent: Sent
    items: list[Json]
    following: NextPage | None


def fetch_pages(paginate: Paginate, first: Request, pager: Pager, job: Job) -> Sent:
    """The first page's exchange, with the outcome of them all."""
    pages: list[_Page] = []
    request: Request | None = first
    room = limits.RESULT_BYTES
    while request and len(pages) < paginate.max_pages:
        sent = send(request, job, "json", room)
        try:
            items = _items(sent, paginate, job)
            page = items if isinstance(items, CallError) else _page(request, sent, items, pager, pages)
        except ExpressionError as mistake:
            page = CallError("bad_expression", f"{mistake}.")
        if isinstance(page, CallError):
            message = f"Page {len(pages) + 1}: {page.message}" if pages else page.message
            return replace(sent, outcome=Outcome(error=replace(page, message=message)))
        pages.append(page)
        room -= len(sent.reply.body) if sent.reply else 0
        request = page.following.request if page.following else None
    return replace(pages[0].sent, outcome=_joined(pages))


def _items(sent: Sent, paginate: Paginate, job: Job) -> list[Json] | CallError:
    outcome, body = sent.outcome, sent.outcome.result
    if outcome.error:
        return outcome.error
    assert sent.reply
    if outcome.oversized:
        return CallError("result_too_large", _TOO_LARGE)
    if sent.reply.status == 202:
        return bad_reply(sent.reply, "The service has not got the page ready yet.")
    if declared := declared_failure(job.tool, body):
        return declared
    if body is None:
        return []
    items = evaluate(paginate.items, body) if paginate.items else body
    if not items and not job.tool.fails_when and looks_failed(body):
        # Taken for the last page, it would pass the list off as whole.
        return bad_reply(sent.reply, _LOOKS_FAILED)
    return items if isinstance(items, list) else bad_reply(sent.reply, _NO_LIST)


def _page(
    request: Request, sent: Sent, items: list[Json], pager: Pager, earlier: list[_Page]
) -> _Page | CallError:
    following = pager.after(sent)
    # A cursor may stay the same, as a scroll's does, so long as the pages differ. An empty one is its last.
    if following and following.request in (request, *(page.request for page in earlier)):
        if not items:
            following = None
        elif any(items == page.items for page in earlier):
            return CallError("bad_reply", _REPEATED)
    return _Page(request, sent, items, following)


def _joined(pages: list[_Page]) -> Outcome:
    last = pages[-1]
    return Outcome(
        [item for page in pages for item in page.items],
        incomplete=last.sent.outcome.incomplete and not last.following,
        looks_failed=any(looks_failed(page.sent.outcome.result) for page in pages),
        is_joined=True,
        next_page=last.following.parameters if last.following else None,
    )
