"""Telling people that a call awaits their approval."""

from functools import partial

from toolstash.services.call import Call
from toolstash.services.retries import within
from toolstash.services.runtime import Runtime
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.errors import reaching

# The call is waiting already, so its caller is kept no longer than this for the notice.
_PATIENCE_SECONDS = 2
# SNS refuses a longer one.
_SUBJECT_CHARACTERS = 99


def announce(call: Call) -> None:
    """It never fails the call. A test's call is denied at once, so nobody is told of it."""
    runtime = call.context.runtime
    if runtime.approval_topic and call.context.requester.source != "test":
        publish = partial(
            _publish, runtime, call.snapshot.name, call.state.scope.environment, call.name, call.id
        )
        with tolerating_store_trouble("announcing a call that awaits approval"):
            within(_PATIENCE_SECONDS, publish)


def _publish(runtime: Runtime, agent: str, environment: str, tool: str, call_id: str) -> None:
    """A topic's readers hold no key, so they are told nothing that a caller chose: no argument or person."""
    url = f"{runtime.console_url}#/{agent}/history/{call_id}"
    facts = {"agent": agent, "environment": environment, "tool": tool, "call": call_id, "url": url}
    message = (
        f"The agent {agent} asks to run {tool} in {environment}.\n\n"
        f"Read the call, and approve or deny it within 24 hours:\n{url}\n"
    )
    with reaching("SNS"):
        runtime.store.clients["sns"].publish(
            TopicArn=runtime.approval_topic,
            Subject=f"Approval needed: {tool} ({agent})"[:_SUBJECT_CHARACTERS],
            Message=message,
            MessageAttributes={
                name: {"DataType": "String", "StringValue": fact} for name, fact in facts.items()
            },
        )
