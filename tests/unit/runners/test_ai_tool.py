import json
import threading

import pytest

from tests.support.models import Bedrock, OpenAi, Says, calls, point_aws_at
from tests.support.upstream import HANG_UP, PATIENCE, Gate, Reply
from tests.unit.runners.jobs import job_for
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed
from toolstash.runners import run
from toolstash.runners.job import NestedReply

TURN_COST = (1000 * 3 + 100 * 15) / 1_000_000
LATE = {"type": "object", "properties": {"late": {"type": "boolean"}}, "required": ["late"]}


@pytest.fixture(params=[OpenAi, Bedrock])
def model(request, monkeypatch):
    with request.param() as server:
        point_aws_at(monkeypatch, "BEDROCK_RUNTIME", server.url)
        yield server


def ask(model, ai=None, settings=None, call=lambda name, given: NestedReply(given), **job):
    settings = {**model.settings, "price": {"input": 3, "output": 15}, **(settings or {})}
    tool = {"ai": {"instruction": "Be brief.", "model": settings, "tools": ["echo"], **(ai or {})}}
    nested = {"echo": {"description": "Says it back.", "http": {"url": "http://localhost/"}}}
    return run(job_for(tool, {"topic": "é"}, nested=nested, call=call, **job))


def test_the_model_calls_tools_side_by_side_and_then_answers(model):
    together = threading.Barrier(2, timeout=PATIENCE)

    def call(name, given):
        together.wait()
        return NestedReply(given["n"])

    model.script(calls(("echo", {"n": 1}), ("echo", {"n": 2**70})), "Done.")
    outcome = ask(model, call=call)
    assert (outcome.result, outcome.cost) == ("Done.", pytest.approx(2 * TURN_COST))
    assert model.user_texts() == ['{"topic":"é"}']
    assert model.tool_answers() == {"call-0-0": "1", "call-0-1": str(2**70)}
    assert all(text in model.requests[0].body for text in (b"Be brief.", b"Says it back."))


def test_bad_calls_are_explained_to_the_model_and_not_made(model):
    model.script(calls(("echo", '{"n": '), ("echo", [1]), ("other", {})), "Sorry.")
    assert ask(model, call=lambda *_: pytest.fail("a call was made")).result == "Sorry."
    codes = [json.loads(text)["error"]["code"] for text in model.tool_answers().values()]
    assert codes == ["invalid_arguments", "invalid_arguments", "unknown_tool"]


def test_the_model_sees_a_failure_but_no_hidden_output(model):
    replies = [NestedReply("private", hidden=True), NestedReply(error=CallError("http_status", "No.", 404))]
    model.script(calls(("echo", {"n": 0}), ("echo", {"n": 1})), "Done.")
    ask(model, call=lambda name, given: replies[given["n"]])
    assert b"private" not in model.requests[-1].body
    assert json.loads(model.tool_answers()["call-0-1"])["error"]["status"] == 404


def test_structured_output_is_corrected_until_it_fits(model):
    model.script("It is late.", '{"late": "yes"}', '```json\n{"late": true}\n```')
    assert ask(model, {"output": LATE}).result == {"late": True}
    assert "is not JSON" in model.user_texts()[1]
    assert "answer.late" in model.user_texts()[2]


def test_the_step_limit_ends_the_loop_without_calls_that_nobody_would_read(model):
    made = []
    model.script(calls(("echo", {})))
    outcome = ask(model, {"max_steps": 3}, call=lambda *call: NestedReply(made.append(call)))
    assert (outcome.error.code, len(model.requests), len(made)) == ("step_limit", 3, 2)
    assert outcome.cost == pytest.approx(3 * TURN_COST)


def test_an_empty_answer_is_asked_for_again(model):
    model.script("", "Done.")
    assert ask(model).result == "Done."


@pytest.mark.parametrize("stop", ["cut_short", "filtered"])
def test_a_cut_or_filtered_reply_is_a_failure_that_still_costs(model, stop):
    model.script(Says("Half", (("echo", {}),), getattr(model, stop)))
    outcome = ask(model, call=lambda *_: pytest.fail("a call was made"))
    assert (outcome.error.code, outcome.cost) == ("model_error", pytest.approx(TURN_COST))


@pytest.mark.parametrize(
    "reply", [Reply({"message": "Slow down"}, 429), Reply({}, 500), Reply(b"<p>"), Reply([1]), {}, HANG_UP]
)
def test_a_bad_server_is_a_failure_and_is_asked_once(model, reply):
    model.script(reply)
    assert ask(model).error.code in ("model_error", "connection_failed")
    assert len(model.requests) == 1


def test_a_refusal_keeps_the_servers_status(model):
    model.script(calls(("echo", {})), Reply({}, 401))
    assert ask(model).error.status == 401


def test_a_silent_model_times_out(model):
    gate = Gate()
    model.script(lambda request: gate.hold())
    outcome = ask(model, seconds=0.5)
    gate.open()
    assert outcome.error.code == "timeout"


def test_a_fatal_nested_call_ends_the_run_and_keeps_its_cost(model):
    def call(name, given):
        raise CallFailed("needs_approval", "Ask first.")

    model.script(calls(("echo", {})), "Done.")
    outcome = ask(model, call=call)
    assert (outcome.error.code, outcome.cost) == ("needs_approval", pytest.approx(TURN_COST))


def test_an_openai_server_gets_the_key_and_is_behind_the_address_guard():
    with OpenAi() as model:
        model.script("Done.")
        settings = {"base_url": "${var:base}", "api_key": "${secret:key}"}
        references = {"var:base": f"{model.url}/v1/", "secret:key": "key-1\n"}
        assert ask(model, settings=settings, references=references).result == "Done."
        assert ask(model, allowed=[]).error.code == "address_refused"
    assert [seen.headers["Authorization"] for seen in model.requests] == ["Bearer key-1"]
