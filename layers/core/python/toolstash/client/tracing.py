"""A span for each call, by OpenTelemetry's GenAI conventions, where its API is installed.

No span has an argument, a result or an error's message, which may quote either.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TypeVar

from toolstash.client.errors import ToolstashError
from toolstash.client.replies import Call
from toolstash.client.transport import Flow, Ran

try:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    _IS_INSTALLED = False
else:
    _IS_INSTALLED = True

EndT = TypeVar("EndT", Call, Ran)


def headers() -> dict[str, str]:
    """The current span's `traceparent` and `tracestate`, if there is one."""
    fields: dict[str, str] = {}
    if _IS_INSTALLED:
        TraceContextTextMapPropagator().inject(fields)
    return fields


def traced_call(tool: str, flow: Flow[EndT]) -> Flow[EndT]:
    if not _IS_INSTALLED:
        return (yield from flow)
    with _current(_start(tool)) as span:
        try:
            ended = yield from flow
        except Exception as error:
            _describe(span, error)
            raise
        _describe(span, ended)
        return ended


def traced_turn(
    tools: Sequence[str], flow: Flow[list[Call | ToolstashError]]
) -> Flow[list[Call | ToolstashError]]:
    """Several calls share a request, which can name only one parent. So they get a span around them."""
    if not (_IS_INSTALLED and tools):
        return (yield from flow)
    with ExitStack() as stack:
        if len(tools) == 1:
            spans = [stack.enter_context(_current(_start(tools[0])))]
        else:
            stack.enter_context(_current(_tracer().start_span("toolstash turn")))
            spans = list(map(_start, tools))
            for span in spans:
                stack.callback(span.end)
        try:
            answers = yield from flow
        except Exception as error:
            for span in spans:
                _describe(span, error)
            raise
        for span, answer in zip(spans, answers, strict=True):
            _describe(span, answer)
        return answers


def note(call: Call) -> None:
    """Within `traced_call`, for a flow that ends with a function's value and not with its call."""
    if _IS_INSTALLED:
        _note(trace.get_current_span(), call)


def _tracer() -> "trace.Tracer":
    return trace.get_tracer("toolstash")


def _start(tool: str) -> "trace.Span":
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": str(tool)}
    return _tracer().start_span(f"execute_tool {tool}", attributes=attributes)


def _current(span: "trace.Span") -> AbstractContextManager["trace.Span"]:
    return trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False)


def _describe(span: "trace.Span", ended: Call | Ran | BaseException) -> None:
    match ended:
        case Call():
            _note(span, ended)
            if ended.error:
                _fail(span, ended.error.code)
        case Ran(error=BaseException() as error):
            _describe(span, error)
        case ToolstashError(call=Call(error=failure)) if failure:
            _fail(span, failure.code)
        case ToolstashError(status=int(status)) if status >= 400:
            _fail(span, str(status))
        case BaseException():
            _fail(span, type(ended).__qualname__)


def _note(span: "trace.Span", call: Call) -> None:
    span.set_attributes({"toolstash.call.id": call.id, "toolstash.cache.status": call.cache.status})
    if call.cache.reason:
        span.set_attribute("toolstash.cache.reason", call.cache.reason)


def _fail(span: "trace.Span", kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)
