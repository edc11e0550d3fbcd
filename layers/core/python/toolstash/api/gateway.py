"""The API that agents call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api import caller_runs, connections, forms, keyless
from toolstash.api.http import Request, call_reply, page, reply, validated
from toolstash.api.mcp import dispatcher
from toolstash.api.mcp.agent import AgentServer
from toolstash.api.problems import problem_document
from toolstash.api.routing import Api, Routes
from toolstash.definitions import limits
from toolstash.definitions.findings import Invalid
from toolstash.definitions.reading import Reading
from toolstash.definitions.scope import Scope
from toolstash.reply_models import Call, Context, Page, ResultPart, Turn
from toolstash.services.auth.principal import Ability
from toolstash.services.auth.session import Session, open_session
from toolstash.services.calls import polling, tool_lists
from toolstash.services.calls.preparing import CallRequest
from toolstash.services.calls.submit import submit_call, submit_turn
from toolstash.services.conversations import read as conversations
from toolstash.services.errors import Malformed, Refused
from toolstash.services.pipeline import invalidation

routes = Routes("/v1")
routes += keyless.routes + caller_runs.routes + connections.routes
_CALL = {200: Call, 202: Call}
_OF_A_CONVERSATION: dict[str, Any] = {
    "headers": forms.CONVERSATION_HEADERS,
    "required_headers": ("Toolstash-Conversation",),
}


@routes.add(
    "POST",
    "/agents/<agent>/tools/<tool>/calls",
    "Call a tool",
    body=forms.CallBody,
    headers=(*forms.CONVERSATION_HEADERS, "Idempotency-Key", "Toolstash-Runner", "Toolstash-For-Model"),
    replies=_CALL,
)
def call_tool(request: Request, agent: str, tool: str) -> Response[Any]:
    with _refusing_strangers_first(request, agent):
        body = validated(forms.CallBody, request.exact_json)
    key = request.text_header("idempotency-key")
    return call_reply(
        submit_call(request.bearer, agent, request.scope, _call_request(request, tool, body, key))
    )


@routes.add(
    "POST",
    "/agents/<agent>/calls",
    "Make a turn's calls at once",
    body=forms.TurnBody,
    headers=(*forms.CONVERSATION_HEADERS, "Toolstash-Runner", "Toolstash-For-Model"),
)
def call_tools(request: Request, agent: str) -> Turn:
    with _refusing_strangers_first(request, agent):
        turn = validated(forms.TurnBody, request.exact_json)
        if request.header("idempotency-key") is not None:
            raise Malformed("In a turn, each call has its own `idempotency_key`. Leave the header out.")
    wanted = [_call_request(request, each.tool, each, each.idempotency_key) for each in turn.calls]
    items = [
        {"problem": problem_document(each)} if isinstance(each, Exception) else each.as_json()
        for each in submit_turn(request.bearer, agent, request.scope, wanted, turn.stop_early)
    ]
    return {"items": items}


@routes.add("GET", "/agents/<agent>/tools", "List tools for a model", query=forms.ToolListQuery)
def list_tools(request: Request, agent: str) -> Page:
    session = open_session(request.bearer, agent)
    session.principal.check_requested(request.scope)
    query = request.query(forms.ToolListQuery)
    return page(tool_lists.tool_list(session, query.format, with_caller_tools=True, is_whole=query.all))


@routes.add(
    "GET",
    "/agents/<agent>/calls/<call>",
    "Get a call, or wait for its end",
    query=forms.WaitQuery,
    headers=(*forms.SCOPE_HEADERS, "Toolstash-Runner", "Toolstash-For-Model"),
    replies=_CALL,
)
def get_call(request: Request, agent: str, call: str) -> Response[Any]:
    session, scope = _scoped(request, agent, "call")
    wait = min(request.query(forms.WaitQuery).wait, limits.WAIT_SECONDS)
    found = polling.own_call(session, scope, call, wait, request.runner)
    return call_reply(polling.for_model(session, found) if request.is_for_model else found)


@routes.add(
    "POST",
    "/agents/<agent>/calls/<call>/read",
    "Read a part of a call's result",
    body=Reading,
    headers=forms.SCOPE_HEADERS,
)
def read_result(request: Request, agent: str, call: str) -> ResultPart:
    # Selecting and searching take code that no call needs.
    from toolstash.services.reading import read_call

    session, scope = _scoped(request, agent, "call")
    return read_call(session, scope, call, request.body(Reading))


@routes.add(
    "POST",
    "/agents/<agent>/invalidate",
    "Report a change made elsewhere",
    body=forms.InvalidateBody,
    headers=forms.SCOPE_HEADERS,
)
def invalidate(request: Request, agent: str) -> Response[Any]:
    session = open_session(request.bearer, agent)
    session.principal.require("invalidate")
    environment = session.scope(request.scope, needed=()).environment
    records = request.body(forms.InvalidateBody).records
    invalidation.invalidate(
        session.runtime.store,
        session.snapshot,
        environment,
        session.principal.account_meant(request.scope),
        None if records is None else [str(record) for record in records],
    )
    return reply({"invalidated": True})


@routes.add(
    "GET",
    "/agents/<agent>/context",
    "Get a conversation's results as text for a prompt",
    query=forms.ContextQuery,
    **_OF_A_CONVERSATION,
)
def get_context(request: Request, agent: str) -> Context:
    session, scope = _scoped(request, agent, "call")
    return conversations.read_context(
        session, scope, _conversation(request), request.query(forms.ContextQuery).tokens
    )


@routes.add("DELETE", "/agents/<agent>/context", "Forget a conversation", **_OF_A_CONVERSATION)
def delete_context(request: Request, agent: str) -> Response[Any]:
    session, scope = _scoped(request, agent, "call")
    conversations.delete_context(session, scope, _conversation(request))
    return reply({"deleted": True})


@routes.add("POST", "/agents/<agent>/mcp")
def serve_mcp(request: Request, agent: str) -> Response[Any]:
    return dispatcher.serve(request, AgentServer(request, agent))


@routes.add("GET", "/openapi.json")
def describe(_: Request) -> Response[Any]:
    # Building the document takes code that no call needs.
    from toolstash.api.openapi import document

    return reply(document("toolstash", routes))


def _call_request(
    request: Request, tool: str, body: forms.CallBody, idempotency_key: str | None
) -> CallRequest:
    arguments = {} if body.arguments is None else body.arguments
    return CallRequest(
        tool,
        arguments,
        body.refresh,
        body.max_age,
        body.source,
        idempotency_key,
        request.trace_context,
        body.code,
        request.runner,
        for_model=request.is_for_model,
    )


@contextmanager
def _refusing_strangers_first(request: Request, agent: str) -> Iterator[None]:
    """A bad key gets 401, whatever else is wrong with its request."""
    try:
        yield
    except (Refused, Invalid):
        open_session(request.bearer, agent)
        raise


def _scoped(request: Request, agent: str, ability: Ability) -> tuple[Session, Scope]:
    session = open_session(request.bearer, agent)
    session.principal.require(ability)
    return session, session.scope(request.scope)


def _conversation(request: Request) -> str:
    if conversation := request.scope.conversation:
        return conversation
    raise Malformed("Name the conversation in the Toolstash-Conversation header.")


api = Api(routes)
