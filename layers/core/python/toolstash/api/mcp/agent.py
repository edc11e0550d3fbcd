"""An agent's tools, served over MCP through the same pipeline and cache as REST."""

from toolstash.api.http import Request
from toolstash.api.mcp import results
from toolstash.api.mcp.dispatcher import unknown_tool
from toolstash.api.mcp.messages import Message
from toolstash.api.mcp.results import ToolResult
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.protocol import model_text
from toolstash.protocol.replies import NOT_CONNECTED, CallReply
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session, open_session
from toolstash.services.calls import polling, tool_lists
from toolstash.services.calls.preparing import CallRequest
from toolstash.services.calls.submit import submit_call
from toolstash.services.errors import NotFound, UnknownTool

_GET_CALL_RESULT: JsonObject = {
    "name": model_text.GET_CALL_RESULT,
    "description": "Get the result of an earlier call that was still running or awaiting approval.",
    "inputSchema": {
        "type": "object",
        "properties": {"id": {"type": "string", "description": "The ID that the call returned."}},
        "required": ["id"],
    },
    "annotations": {"readOnlyHint": True},
}
_THEN_THE_CODE = "If you are then shown a code, enter it in this chat."
_HAS_OPENED = "[The user has opened such a link already. Give them this one only if that didn't work.]"
_HAS_DECLINED = "[The user was offered such a link, and didn't open it. Don't call again unless they ask.]"


class AgentServer:
    instructions = (
        "Some tools may answer with a recent result, and then say how old it is. For fresh data, call them "
        'with "_refresh": true. Where a call returns an ID in place of a result, use get_call_result.'
    )

    def __init__(self, request: Request, agent: str) -> None:
        self._request, self._agent = request, agent

    def admit(self, requested: RequestedScope) -> Session:
        session = open_session(self._request.bearer, self._agent)
        session.principal.require("call")
        session.principal.check_requested(requested)
        return session

    def list_tools(self, requested: RequestedScope) -> list[JsonObject]:
        return [*tool_lists.tool_list(self.admit(requested), "mcp"), _GET_CALL_RESULT]

    def call_tool(self, message: Message, name: str, arguments: JsonObject) -> ToolResult:
        requested = message.scope
        if name == _GET_CALL_RESULT["name"]:
            return self._collect(requested, arguments)
        key, trace_context = message.idempotency_key, message.trace_context
        wanted = CallRequest(
            name, arguments, idempotency_key=key, for_model=True, trace_context=trace_context
        )
        try:
            call = submit_call(self._request.bearer, self._agent, requested, wanted)
        except UnknownTool:
            raise unknown_tool(name) from None
        if call.error and call.error.code == NOT_CONNECTED and call.error.connect_url:
            return _ask_to_connect(message, call, call.error.connect_url)
        return _present(call)

    def _collect(self, requested: RequestedScope, arguments: JsonObject) -> ToolResult:
        session, call_id = self.admit(requested), arguments.get("id")
        scope = session.scope(requested)
        if not isinstance(call_id, str):
            return results.failure("`id` is required: the ID that the call returned, as a string.")
        try:
            call = polling.own_call(session, scope, call_id, wait=0)
        except NotFound as error:
            return results.failure(f"{error} Pass the ID exactly as the call returned it.")
        # A person takes longer than a request can wait, so the model hears of that at once.
        if call.status == "running":
            call = polling.await_reply(session, call_id, limits.WAIT_SECONDS, approvals_too=False) or call
        return _present(polling.for_model(session, call))


def _present(call: CallReply) -> ToolResult:
    result = _pending(call) if call.pending else results.of_call(call)
    summary = call.summary()
    about = {name: summary[name] for name in summary if name not in ("tool", "error", "cache", "duration_ms")}
    result.meta = {"toolstash/cache": summary["cache"], "toolstash/call": about}
    return result


def _ask_to_connect(message: Message, call: CallReply, url: str) -> ToolResult:
    if message.may_be_sent_to_a_url:
        return results.elicitation(url, f"{call.tool} needs you to connect your account. {_THEN_THE_CODE}")
    result = _present(call)
    match message.params.get("inputResponses"):
        # It means that the person has agreed to open the link, and not that they have finished.
        case {"connect": {"action": "accept"}}:
            result.content += results.notice(_HAS_OPENED).content
        case {"connect": {"action": "decline" | "cancel"}}:
            result.content += results.notice(_HAS_DECLINED).content
    return result


def _pending(call: CallReply) -> ToolResult:
    advice = f"The call {model_text.waiting_for(call)}. Don't make it again: pass this id to get_call_result."
    return results.data({"id": call.id, "status": call.status, "message": advice})
