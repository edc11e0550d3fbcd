"""Who is told of a waiting call, and what is known afterwards of who decided it, and why."""

import json
import threading

import pytest
from botocore.exceptions import ClientError

from tests.support.stack import outage
from tests.support.tools import calling, write
from toolstash.client import Call
from toolstash.protocol.model_text import describe
from toolstash.services.calls import announcing
from toolstash.services.runtime import current_runtime

TOPIC = "arn:aws:sns:us-east-1:123456789012:approvals"
CONSOLE = "https://gateway.example/console/"
REASON = 'Only "half" of it.\nTell the customer.'


@pytest.fixture(autouse=True)
def refund(stack, upstream):
    stack.apply(tools={"refund": write(upstream, approval=True, tests=[{"name": "works"}])})


@pytest.fixture
def topic(stack, monkeypatch):
    """Makes SNS answer each notice with what a function gives."""
    monkeypatch.setattr(current_runtime(), "approval_topic", TOPIC)
    monkeypatch.setattr(current_runtime(), "console_url", CONSOLE)

    def answering(answer):
        return stack.intercepting(lambda request, send: answer() if request.service == "sns" else send())

    return answering


def decide(stack, call, decision, key=None, **body):
    return stack.admin("POST", f"/calls/{call['id']}/{decision}", body, key=key)


def detail(stack, call):
    return stack.admin("GET", f"/calls/{call['id']}").json


def over_mcp(stack, name, arguments):
    params = {"name": name, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return stack.gateway("POST", "/mcp", message).json["result"]


def test_a_notice_names_the_call_and_nothing_that_its_caller_chose(stack, topic):
    with topic(dict), stack.counting("sns") as notices:
        call = stack.call("refund", {"id": "order-77"}, account="acme", person="ann", conversation="chat-5")

    [notice] = [each.parameters for each in notices]
    link = f"{CONSOLE}#/{stack.agent}/history/{call['id']}"
    assert (notice["TopicArn"], notice["Subject"]) == (TOPIC, f"Approval needed: refund ({stack.agent})")
    assert all(part in notice["Message"] for part in (stack.agent, "refund", link))
    assert notice["MessageAttributes"]["url"]["StringValue"] == link
    assert not [word for word in ("order-77", "acme", "ann", "chat-5") if word in json.dumps(notice)]


def test_a_repeat_and_a_test_are_not_announced(stack, topic):
    with topic(dict), stack.counting("sns") as notices:
        for _ in range(2):
            stack.call("refund", headers={"Idempotency-Key": "once"})
        assert stack.admin("POST", "/tools/refund/test").status == 200
    assert len(notices) == 1


@pytest.mark.parametrize(
    ("error", "logged"),
    [
        (outage(), "store unavailable"),
        (
            ClientError(
                {"Error": {"Code": "AuthorizationError"}, "ResponseMetadata": {"HTTPStatusCode": 403}},
                "Publish",
            ),
            "store refused",
        ),
    ],
)
def test_a_notice_that_cannot_be_sent_fails_no_call(stack, topic, capsys, error, logged):
    def fail():
        raise error

    with topic(fail):
        call = stack.call("refund")

    assert call["status"] == "awaiting_approval"
    assert logged in capsys.readouterr().out
    assert decide(stack, call, "approve").json["status"] == "succeeded"


def test_a_caller_does_not_wait_for_a_silent_topic(stack, topic, monkeypatch):
    monkeypatch.setattr(announcing, "_PATIENCE_SECONDS", 0.05)
    answered = threading.Event()
    with topic(answered.wait):
        assert stack.call("refund")["status"] == "awaiting_approval"
        answered.set()


@pytest.mark.parametrize(("decision", "said"), [("approve", "approved"), ("deny", "denied")])
def test_the_caller_and_its_model_get_the_reason_but_not_the_name(stack, decision, said):
    call, key = stack.call("refund"), stack.new_key(name="Night shift", can=["approve"])

    decided = decide(stack, call, decision, key, reason=REASON).json

    seen = stack.gateway("GET", f"/calls/{call['id']}").json
    collected = over_mcp(stack, "get_call_result", {"id": call["id"]})
    told = f"[The person who {said} this call said: {json.dumps(REASON)}]"
    assert decided == seen
    assert seen["reason"] == REASON
    assert describe(Call.from_json(seen)).endswith(told)
    assert collected["content"][-1]["text"] == told
    assert "Night shift" not in json.dumps([seen, collected])
    if decision == "approve":
        assert collected["structuredContent"] == {"notice": told, "result": {"run": 1}}


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_the_history_says_who_decided_even_after_the_key_is_revoked(stack, decision):
    call = stack.call("refund")
    key = stack.admin("POST", "/keys", {"name": "Night shift", "can": ["approve"]}).json
    assert "decided_by" not in detail(stack, call)

    assert "reason" not in decide(stack, call, decision, key["key"], reason=" ").json
    stack.admin("DELETE", f"/keys/{key['id']}")

    shown = detail(stack, call)
    assert (shown["decided_by"], shown["decided_by_key_id"]) == ("Night shift", key["id"])
    assert shown["decided_at"] >= shown["started_at"]


def test_a_conversation_tells_why_a_call_was_denied(stack):
    decide(stack, stack.call("refund", conversation="c"), "deny", reason="It has shipped.")
    assert "It has shipped." in stack.gateway("GET", "/context", conversation="c").json["text"]


def test_an_approval_that_no_worker_took_still_says_who_gave_it(stack):
    stack.runs_worker = False
    call, key = stack.call("refund"), stack.new_key(name="Night shift", can=["approve"])
    approving = stack.start(decide, stack, call, "approve", key)
    while not stack.worker_events:
        assert not approving.done()
    stack.advance(100)
    approving.result()

    shown = detail(stack, call)
    assert (shown["error"]["code"], shown["decided_by"]) == ("worker_lost", "Night shift")


def test_an_approval_that_is_taken_back_leaves_no_decision(stack):
    call = stack.call("refund")
    with stack.failing(lambda request: request.service == "lambda"):
        assert decide(stack, call, "approve", reason="Fine.").status == 503

    assert not {"decided_by", "decided_at", "reason"} & detail(stack, call).keys()
    assert "reason" not in decide(stack, call, "deny").json


def test_a_reason_belongs_to_the_approved_call_and_not_to_those_below_it(stack, upstream):
    stack.apply(tools={"inner": write(upstream), "refund": calling("inner", approval=True, reuse=None)})
    call = stack.call("refund")
    decide(stack, call, "approve", reason="Fine.")

    shown = detail(stack, call)
    assert (shown["reason"], shown["children"][0].get("reason")) == ("Fine.", None)


def test_a_function_keeps_its_approval_until_it_ends(stack):
    stack.apply(tools={"refund": {"caller": {}, "approval": True}})
    runner = {"Toolstash-Runner": "me"}
    call = stack.call("refund", headers=runner)
    decide(stack, call, "approve", stack.new_key(name="Night shift", can=["approve"]), reason="Fine.")

    assert stack.gateway("GET", f"/calls/{call['id']}", headers=runner).json["status"] == "run"
    ended = stack.gateway("POST", f"/calls/{call['id']}/result", {"result": 1}, headers=runner).json

    assert (ended["reason"], detail(stack, call)["decided_by"]) == ("Fine.", "Night shift")


@pytest.mark.parametrize("reason", ["x" * 1001, 7])
def test_a_reason_that_does_not_fit_decides_nothing(stack, reason):
    call = stack.call("refund")
    assert decide(stack, call, "approve", reason=reason).status == 422
    assert detail(stack, call)["status"] == "awaiting_approval"


def test_a_version_says_who_applied_it(stack, upstream):
    key = stack.request("POST", "/admin/v1/keys", {"name": "Pipeline"}).json
    unnamed = stack.request("POST", "/admin/v1/keys").json
    stack.admin("PUT", "/tools/other", write(upstream), key=key["key"])
    stack.admin("POST", "/rollback", {}, key=unnamed["key"])

    newest = stack.admin("GET", "/versions").json["items"][:2]
    assert [(each["applied_by"], each["applied_by_key_id"]) for each in newest] == [
        (unnamed["id"], unnamed["id"]),
        ("Pipeline", key["id"]),
    ]
