"""Routes for backtests and advice. Their logic is imported on first use, since few requests need it."""

from typing import Annotated, Any

from msgspec import Meta

from toolstash.admin_models import Advice, Backtest, PrefetchPreview
from toolstash.api.admin.sessions import admin_session
from toolstash.api.forms import Body, Cursor, Query
from toolstash.api.http import Request
from toolstash.api.routing import Routes
from toolstash.definitions.base import doc
from toolstash.definitions.models import Prefetch
from toolstash.reply_models import Page

routes = Routes("/admin/v1/agents/<agent>")
_Hours = Annotated[int, Meta(ge=1, le=24 * 366)]
_HOW_FAR = "How far back to look. By default, the whole history."


class BacktestBody(Body):
    definition: Annotated[dict[str, Any] | None, doc("A whole agent. By default, the applied one.")] = None
    hours: Annotated[_Hours | None, doc(_HOW_FAR)] = None


class RuleBody(Body):
    rule: Prefetch


class TraceQuery(Query):
    hours: Annotated[_Hours | None, doc(_HOW_FAR)] = None
    limit: Annotated[int, Meta(ge=1, le=5000)] = 5000
    cursor: Cursor | None = None
    results: Annotated[bool, doc("Add arguments and results, which prefetch rules go by.")] = False


@routes.add(
    "POST",
    "/backtest",
    "Replay the newest calls against a definition",
    body=BacktestBody,
)
def backtest(request: Request, agent: str) -> Backtest:
    from toolstash.services.admin.advising import run_backtest

    session, body = admin_session(request, agent), request.body(BacktestBody)
    return run_backtest(session, body.definition, body.hours)


@routes.add(
    "POST",
    "/advice",
    "Propose reuse, records and prefetch rules from the newest calls",
    body=BacktestBody,
)
def advise(request: Request, agent: str) -> Advice:
    from toolstash.services.admin.advising import give_advice

    session, body = admin_session(request, agent), request.body(BacktestBody)
    return give_advice(session, body.definition, body.hours)


@routes.add(
    "POST",
    "/tools/<name>/prefetch/preview",
    "Try a prefetch rule on the tool's latest call",
    body=RuleBody,
)
def preview_prefetch(request: Request, agent: str, name: str) -> PrefetchPreview:
    from toolstash.services.admin.prefetch_previews import preview_rule

    return preview_rule(admin_session(request, agent), name, request.body(RuleBody).rule)


@routes.add(
    "GET",
    "/traces",
    "List calls as a backtest reads them, newest first",
    query=TraceQuery,
)
def list_traces(request: Request, agent: str) -> Page:
    from toolstash.services.history.past_calls import page_of_past_calls

    session, query = admin_session(request, agent), request.query(TraceQuery)
    return page_of_past_calls(session, query.hours, query.limit, query.cursor, query.results)
