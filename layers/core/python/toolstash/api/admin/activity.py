"""Routes for what an agent has done and stored: results, tests, history, approvals and statistics."""

from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.admin_models import CacheValue, CallDetail, CallPage, StatsPage, TestPage
from toolstash.api import forms
from toolstash.api.admin.sessions import admin_session, session_that_can
from toolstash.api.http import Request, call_reply, reply
from toolstash.api.routing import Routes
from toolstash.reply_models import Call
from toolstash.services.admin import caches, tool_tests
from toolstash.services.calls import approvals
from toolstash.services.history import listing, statistics

routes = Routes("/admin/v1/agents/<agent>")


@routes.add("POST", "/tools/<name>/clear", "Clear a tool's results")
def clear_tool(request: Request, agent: str, name: str) -> Response[Any]:
    caches.clear_tool(admin_session(request, agent), name)
    return reply({"cleared": True})


@routes.add("POST", "/caches/<name>/clear", "Clear a cache")
def clear_cache(request: Request, agent: str, name: str) -> Response[Any]:
    caches.clear_cache(admin_session(request, agent), name)
    return reply({"cleared": True})


@routes.add("GET", "/caches/<name>/value", "View a cache's value", query=forms.ScopeQuery)
def view_value(request: Request, agent: str, name: str) -> CacheValue:
    session = admin_session(request, agent)
    return caches.view_value(session, name, session.scope(request.query(forms.ScopeQuery).scope))


@routes.add(
    "POST",
    "/tools/<name>/test",
    "Run a tool's tests",
    query=forms.TestQuery,
    body=forms.TestBody,
)
def test_tool(request: Request, agent: str, name: str) -> TestPage:
    session, query = admin_session(request, agent), request.query(forms.TestQuery)
    draft = request.body(forms.TestBody).definition
    return {"items": tool_tests.run_tests(session, query.scope, name, query.refresh, draft), "cursor": None}


@routes.add("GET", "/calls", "List calls, newest first", query=forms.HistoryQuery)
def list_calls(request: Request, agent: str) -> CallPage:
    session, query = session_that_can(request, agent, "approve"), request.query(forms.HistoryQuery)
    wanted = listing.CallFilter(**query.as_dict(without={"limit", "cursor"}))
    if not session.principal.is_admin:
        return approvals.list_waiting_calls(session, request.scope, wanted, query.limit, query.cursor)
    return listing.list_calls(session, wanted, query.limit, query.cursor)


@routes.add("GET", "/calls/<call>", "Get a call, with its nested calls", replies={200: CallDetail})
def get_call(request: Request, agent: str, call: str) -> Response[Any]:
    session = session_that_can(request, agent, "approve")
    if session.principal.is_admin:
        return reply(approvals.describe_any_call(session, call))
    return reply(approvals.describe_waiting_call(session, request.scope, call))


@routes.add(
    "POST",
    "/calls/<call>/approve",
    "Approve a waiting call",
    body=forms.DecisionBody,
    replies={200: Call, 202: Call},
)
def approve(request: Request, agent: str, call: str) -> Response[Any]:
    session, body = session_that_can(request, agent, "approve"), request.body(forms.DecisionBody)
    return call_reply(approvals.approve(session, request.scope, call, body.reason))


@routes.add("POST", "/calls/<call>/deny", "Deny a waiting call", body=forms.DecisionBody, replies={200: Call})
def deny(request: Request, agent: str, call: str) -> Response[Any]:
    session, body = session_that_can(request, agent, "approve"), request.body(forms.DecisionBody)
    return call_reply(approvals.deny(session, request.scope, call, body.reason))


@routes.add("GET", "/stats", "Count calls by tool and hour", query=forms.StatsQuery)
def get_statistics(request: Request, agent: str) -> StatsPage:
    session, query = admin_session(request, agent), request.query(forms.StatsQuery)
    origin = query.origin.timestamp() if query.origin else 0
    return statistics.statistics(session, query.hours, query.step, origin)
