"""A request's ID reaches every log line and problem document, and its clock starts at the API."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from functions.gateway.handler import handler as gateway_handler
from tests.support.stack import http_event, lambda_context, together
from tests.support.tools import calling, is_claim, read
from toolstash.api.http import Request
from toolstash.services import telemetry
from toolstash.services.telemetry import invocation


def send(stack, path, request_id):
    headers = {"Authorization": f"Bearer {stack.admin_key}"}
    event = http_event("POST", f"/v1/agents/{stack.agent}{path}", headers, "{}")
    event["requestContext"]["requestId"] = request_id
    return json.loads(gateway_handler(event, lambda_context(30))["body"])


def test_every_line_of_a_request_has_its_id_also_from_threads(stack, upstream, caplog, capsys):
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})
    capsys.readouterr()
    with stack.failing(is_claim):
        assert send(stack, "/tools/parent/calls", "Ab3=")["status"] == "succeeded"

    lines = [json.loads(telemetry.logger().registered_formatter.format(each)) for each in caplog.records]
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len({record.thread for record in caplog.records}) > 1
    assert any("_aws" in line for line in printed)
    assert {line["request_id"] for line in lines + printed} == {"Ab3="}


def test_each_call_of_a_turn_logs_a_line_unless_the_level_is_higher(stack, upstream, capsys):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read", {"id": 1})
    turn = {"calls": [{"tool": "read", "arguments": {"id": id}} for id in (1, 2)]}

    def logged_turn():
        capsys.readouterr()
        calls = stack.gateway("POST", "/calls", turn).json["items"]
        return calls, [
            json.loads(line) for line in capsys.readouterr().out.splitlines() if "_aws" not in line
        ]

    calls, (hit, miss) = logged_turn()
    assert datetime.strptime(hit.pop("timestamp"), "%Y-%m-%d %H:%M:%S,%f%z").timestamp() <= time.time()
    assert hit.pop("request_id") == miss["request_id"]
    assert hit == {name: calls[0][name] for name in ("id", "tool", "status", "duration_ms")} | {
        "level": "INFO",
        "message": "call",
        "service": "toolstash",
        "agent": stack.agent,
        "cache": "hit",
    }
    assert (miss["id"], miss["cache"], miss["reason"]) == (calls[1]["id"], "miss", "cold")

    telemetry.logger().setLevel("WARNING")
    try:
        assert logged_turn()[1] == []
    finally:
        telemetry.logger().setLevel("INFO")


@pytest.mark.parametrize("path", ["/tools/absent/calls", "/no/such/route"])
def test_each_problem_has_the_id_of_its_own_request(stack, path):
    problems = together(4, lambda number: send(stack, path, f"request-{number}"))

    assert [problem["request_id"] for problem in problems] == [f"request-{number}" for number in range(4)]


def test_an_event_from_elsewhere_brings_an_id_or_takes_lambdas():
    context = lambda_context(30)
    for event, expected in (({"request_id": "Ab3="}, "Ab3="), ({}, context.aws_request_id)):
        with invocation(event, context), ThreadPoolExecutor(1) as thread:
            assert telemetry.request_id() == thread.submit(telemetry.request_id).result() == expected


@pytest.mark.parametrize(
    ("delay", "counted"),
    [(4, 4), (29, 29), (-5, 0), (3600, 0)],
    ids=["cold start", "nearly out of time", "the API's clock is ahead", "it is far behind"],
)
def test_a_request_began_when_the_api_says_if_that_can_be_right(monkeypatch, delay, counted):
    now = 1_800_000_000
    monkeypatch.setattr(time, "time", lambda: now)
    request = Request(None, {"requestContext": {"timeEpoch": (now - delay) * 1000}})

    assert request.bearer.began == now - counted
