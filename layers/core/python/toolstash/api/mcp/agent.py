"""An agent's tools, served over MCP through the same pipeline and cache as REST."""

from toolstash.api.http import Request
from toolstash.api.mcp import results
from toolstash.api.mcp.dispatcher import unknown_tool
from toolstash.api.mcp.results import ToolResult
from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.definitions.wording import HIDDEN_OUTPUT
from toolstash.services.auth.session import RequestedScope, Session, open_session, with_session
from toolstash.services.calls import polling, tool_lists
from toolstash.services.calls.submit import CallRequest, place_call
from toolstash.services.errors import NotFound
from toolstash.services.pipeline.arguments import REFRESH

_GET_CALL_RESULT: JsonObject = {
    "name": "get_call_result",
    "description": "Get the result of an earlier call that was still running or awaiting approval.",
    "inputSchema": {
        "type": "object",
        "properties": {"id": {"type": "string", "description": "The ID that the call returned."}},
        "required": ["id"],
    },
    "annotations": {"readOnlyHint": True},
}
_PENDING = {"running": "is still running", "awaiting_approval": "awaits a person's approval"}


class AgentServer:
    instructions = (
        "Some tools may answer with a recent result, and then say how old it is. For fresh data, call them "
        'with "_refresh": true. Where a call returns an ID in place of a result, use get_call_result.'
    )

    def __init__(self, request: Request, agent: str) -> None:
        self._request, self._agent = request, agent

    def admit(self, requested: RequestedScope) -> Session:
        session = open_session(self._request.runtime, self._request.token, self._agent)
        session.require("call")
        session.check_requested(requested)
        return session

    def list_tools(self, requested: RequestedScope) -> list[JsonObject]:
        return [*tool_lists.tool_list(self.admit(requested), "mcp"), _GET_CALL_RESULT]

    def call_tool(self, requested: RequestedScope, name: str, arguments: JsonObject) -> ToolResult:
        if name == _GET_CALL_RESULT["name"]:
            return self._collect(requested, arguments)
        wanted = CallRequest(name, arguments, idempotency_key=self._request.header("idempotency-key"))

        def place(session: Session) -> JsonObject:
            session.require("call")
            try:
                session.tool(name)
            except NotFound:
                raise unknown_tool(name) from None
            return place_call(session, requested, wanted)

        return _present(with_session(self._request.runtime, self._request.token, self._agent, place))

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
        if call["status"] == "running":
            call = polling.await_reply(session, call_id, limits.WAIT_SECONDS, approvals_too=False) or call
        return _present(call)


def _present(call: JsonObject) -> ToolResult:
    result = _outcome(call)
    if call.get("truncated"):
        result.add_note("[The call succeeded, but this is only the start of its result.]")
    if call["cache"]["status"] == "hit":
        result.add_note(
            f"[Reused result, fetched {round(call['cache']['age'])} s ago. "
            f'For fresh data, call again with "{REFRESH}": true.]'
        )
    about = {name: call[name] for name in ("id", "status", "hidden", "truncated", "cost") if name in call}
    result.meta = {"toolstash/cache": call["cache"], "toolstash/call": about}
    return result


def _outcome(call: JsonObject) -> ToolResult:
    if state := _PENDING.get(call["status"]):
        advice = f"The call {state}. Don't make it again: pass this id to get_call_result."
        return results.data({"id": call["id"], "status": call["status"], "message": advice})
    if call["error"]:
        return results.failure(encode(call["error"]))
    if call.get("hidden"):
        return results.notice(HIDDEN_OUTPUT)
    return results.file_or_data(call["result"], call["id"])
