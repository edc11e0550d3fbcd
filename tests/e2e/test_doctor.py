"""`toolstash doctor`, against the real handlers. test_deploy.py plants faults in a deployed stack."""

import re
from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from tests.support.terminal import Terminal
from tests.support.upstream import Reply


@pytest.fixture
def front(stack, upstream):
    """Stands where API Gateway does."""

    def relay(seen):
        key = seen.headers["Authorization"].removeprefix("Bearer ")
        response = stack.request(seen.method, seen.target, key=key, body=seen.body.decode())
        return Reply(response.text.encode(), response.status)

    upstream.on("", relay)
    return upstream


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, stack, front):
    stack.rotate()
    stack.roll_up()
    terminal = Terminal(tmp_path, monkeypatch, capsys)

    def command(line, code=0, key=stack.admin_key):
        terminal.use(front.url, key)
        ran = terminal(line, code)
        # The handlers are in this process, and log to the same stdout.
        return replace(ran, out=re.sub(r'(?m)^\{".*\n', "", ran.out))

    return command


def failures(run, **options):
    report = run("doctor --wait 0 --json", code=1, **options).json
    assert report["ok"] is False
    failed = [item for item in report["items"] if item["status"] == "failed"]
    return {item["name"]: f"{item['cause']} {item['advice']}" for item in failed}


def agents(stack):
    return stack.request("GET", "/admin/v1/agents").json["items"]


def test_a_healthy_gateway_gets_a_line_and_a_time_for_each_check_and_is_left_as_it_was(run, stack):
    _, *lines, total = run("doctor").out.splitlines()

    assert all(re.fullmatch(r"ok +[\w -]+? +[\d.]+ m?s", line) for line in lines)
    assert total == f"{len(lines)} passed"
    assert {"s3", "kms", "lambda"} <= {request.service for request in stack.aws_requests}
    assert agents(stack) == []


@pytest.mark.parametrize(
    ("operation", "check", "function"),
    [
        ("GetObject", "value in S3", "gateway"),
        ("GenerateDataKey", "secret", "admin"),
        ("Decrypt", "secret", "gateway"),
        ("Invoke", "worker", "gateway"),
    ],
)
def test_a_missing_grant_is_named_once_with_its_role(run, stack, operation, check, function):
    def deny(request, send):
        if request.operation == operation:
            denial = {"Error": {"Code": "AccessDeniedException"}, "ResponseMetadata": {"HTTPStatusCode": 403}}
            raise ClientError(denial, operation)
        return send()

    with stack.intercepting(deny):
        found = failures(run)

    assert list(found) == [check]
    assert f"the {function} function's role lacks a grant" in found[check]
    assert agents(stack) == []


def test_api_gateways_own_500_is_put_down_to_the_invoke_permission(run, front):
    """As AWS answers when a route may not invoke its function."""
    refusal = Reply({"message": "Internal Server Error"}, 500, {"Apigw-Requestid": "request-1"})
    front.on("/admin", refusal)

    out = run("doctor", code=1).out

    assert "GET /admin/v1/agents answered 500" in out
    assert "(request request-1)" in out
    assert "couldn't run the admin function: the route has no permission to invoke it" in out
    assert re.search(r"skip +worker +needs admin routes", out)


def test_the_discovery_routes_own_500_is_named(run, front):
    front.on("/.well-known", Reply({"message": "Internal Server Error"}, 500))

    found = failures(run)

    assert list(found) == ["sign-in discovery"]
    assert "couldn't run the gateway function" in found["sign-in discovery"]


def test_a_console_file_that_is_missing_is_named(run, front):
    front.on("/console/icon.svg", Reply({"detail": "The console has no such file."}, 404))
    assert "/console/icon.svg answered 404" in failures(run)["console files"]


def test_a_schedule_that_has_stopped_or_never_ran_is_named(run, stack):
    stack.sweep("stats#")
    stack.advance(600)

    found = failures(run)

    assert re.search(r"last finished a run 1[\d.]+ min ago", found.pop("rotator schedule"))
    assert "has never finished a run" in found.pop("rollup schedule")
    assert found == {}


def test_a_first_run_that_is_due_is_waited_for(run, stack, front):
    def answer_then_run(seen):
        reply = stack.request("GET", seen.target).json
        stack.rotate()
        return reply

    stack.sweep("jwt#")
    front.on("/admin/v1/schedules", answer_then_run)

    assert run("doctor --json").json["ok"] is True
    assert len(front.seen("/admin/v1/schedules")) == 3


def test_an_agent_key_is_told_that_it_wont_do(run, stack):
    stack.apply()
    assert "Doctor needs an admin key" in failures(run, key=stack.new_key())["admin routes"]


def test_what_is_no_gateway_is_called_so(run, front):
    front.on("", Reply(b"<h1>Welcome</h1>"))
    assert "Check the URL" in failures(run)["admin routes"]
