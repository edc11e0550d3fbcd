"""Tokens that a tool fetches: their lives, renewal after a 401, and refresh tokens that rotate."""

import json
import time

import pytest

from tests.support.models import OpenAi
from tests.support.stack import outage, together
from tests.support.upstream import HANG_UP, Gate, Reply
from toolstash.services.runtime import current_runtime

UNAUTHORIZED = Reply({"error": "expired"}, 401)
BEARER = {"Authorization": "Bearer ${cache:token/access_token}"}


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    issue(upstream)
    api = {"url": f"{upstream.url}/api", "headers": BEARER}
    definition = {
        "secrets": {"refresh": {}},
        "caches": {"token": {"description": "An access token", "ttl": 3600, "credential": True}},
        "tools": {
            "log_in": {
                "http": {"method": "POST", "url": f"{upstream.url}/token"},
                "reuse": {"cache": "token"},
            },
            "read": {"http": api},
            "reused": {"http": api, "reuse": {"ttl": 86_400}},
            "write": {"http": api | {"method": "POST"}},
        },
    }
    stack.apply(**definition)
    return definition


def issue(upstream, **members):
    """The Nth request gets the tokens `access-token-N` and `refresh-token-N`."""

    def answer(request):
        number = len(upstream.seen("/token"))
        return {
            "access_token": f"access-token-{number}",
            "refresh_token": f"refresh-token-{number}",
            **members,
        }

    upstream.on("/token", answer)


def number_of(request):
    return int(request.headers["Authorization"].rpartition("-")[2])


def sent(upstream):
    return [number_of(request) for request in upstream.seen("/api")]


def refuse_first_token(upstream):
    upstream.on("/api", lambda request: UNAUTHORIZED if number_of(request) == 1 else "done")


def test_a_credential_belongs_to_the_scope_and_outlasts_writes(stack, upstream):
    stack.call("read", conversation="one")
    stack.call("write", conversation="two")
    stack.gateway("POST", "/invalidate", {})
    stack.call("read")
    stack.call("read", person="user-2")

    assert sent(upstream) == [1, 1, 1, 2]


def test_its_filler_shows_no_output_and_an_admin_can_view_it(stack):
    calls = [stack.call("log_in", key=stack.new_key()) for _ in range(2)]

    assert [(call["result"], call["hidden"]) for call in calls] == [(None, True)] * 2
    assert stack.admin("GET", "/caches/token/value").json["value"]["access_token"] == "access-token-1"


def test_a_cache_in_an_authorization_header_must_be_a_credential(stack, agent):
    agent["caches"]["token"]["credential"] = False

    refused = stack.admin("PUT", "", agent)

    assert (refused.status, "credential: true" in refused.text) == (422, True)


def test_one_run_fills_it_however_many_callers_wait(stack, upstream):
    together(10, lambda number: stack.call("read", conversation=f"talk-{number}"))

    assert (len(upstream.seen("/token")), sent(upstream)) == (1, [1] * 10)


@pytest.mark.parametrize(
    ("members", "life"),
    [
        (dict, 3600),
        (lambda: {"expires_in": "100"}, 80),
        (lambda: {"expires_at": time.time() + 1000}, 940),
    ],
)
def test_it_ends_early_by_its_own_expiry_and_renewal_costs_no_hit(stack, upstream, agent, members, life):
    agent["tools"]["log_in"]["select"] = "{access_token: access_token}"
    stack.apply(**agent)
    issue(upstream, **members())
    stack.call("reused")
    stack.advance(life - 10)
    stack.call("read")
    stack.advance(10)
    stack.call("read")

    assert sent(upstream) == [1, 1, 2]
    assert stack.call("reused")["cache"]["status"] == "hit"


def test_a_clear_renews_it_and_costs_no_hit(stack, upstream):
    stack.call("reused")
    stack.admin("POST", "/caches/token/clear")
    stack.call("read")

    assert (sent(upstream), stack.call("reused")["cache"]["status"]) == ([1, 2], "hit")


@pytest.mark.parametrize("reply", [Reply({}, 500), Reply({"error": "invalid_client"})])
def test_a_filler_that_fails_fails_the_call_and_is_tried_again_by_the_next(stack, upstream, reply):
    upstream.on("/token", reply)
    assert (stack.call("write")["error"]["code"], sent(upstream)) == ("cache_empty", [])

    issue(upstream)
    assert stack.call("write")["status"] == "succeeded"


def test_a_stored_credential_that_does_not_open_is_filled_again(stack, upstream):
    with stack.counting() as requests:
        stack.call("read")
    [item] = [each.parameters["Item"] for each in requests if each.operation == "PutItem"]
    table = current_runtime().store.table
    table.connection.client.put_item(
        TableName=table.name, Item=item | {"value": {"B": item["value"]["B"][:-1]}}
    )

    assert stack.call("read")["status"] == "succeeded"


@pytest.mark.parametrize("tool", ["read", "reused", "write"])
def test_after_a_401_it_is_renewed_and_the_request_is_sent_once_more(stack, upstream, tool):
    refuse_first_token(upstream)

    assert stack.call(tool)["result"] == "done"
    stack.call("read")
    assert sent(upstream) == [1, 2, 2]


@pytest.mark.parametrize(("status", "tokens"), [(401, [1, 2]), (403, [1]), (500, [1])])
def test_a_second_401_or_any_other_refusal_is_final(stack, upstream, status, tokens):
    upstream.on("/api", Reply({}, status))

    assert (stack.call("write")["error"]["status"], sent(upstream)) == (status, tokens)


def test_callers_that_get_a_401_together_renew_once(stack, upstream):
    stack.call("log_in")
    gate = Gate()
    upstream.on("/api", lambda request: gate.hold() or UNAUTHORIZED if number_of(request) == 1 else "done")
    calls = [stack.start(stack.call, "read") for _ in range(10)]
    gate.await_arrivals(10)
    gate.open()

    assert [call.result()["result"] for call in calls] == ["done"] * 10
    assert (len(upstream.seen("/token")), sent(upstream)) == (2, [1] * 10 + [2] * 10)


def test_a_late_401_takes_the_token_that_another_caller_has_renewed(stack, upstream):
    gate = Gate()
    upstream.on("/api", lambda request: gate.hold() or UNAUTHORIZED)
    late = stack.start(stack.call, "read")
    gate.await_arrivals()
    refuse_first_token(upstream)
    stack.call("read")
    gate.open()

    assert (late.result()["result"], sent(upstream)) == ("done", [1, 1, 2, 2])


def test_a_401_never_brings_back_a_token_that_was_refused_before(stack, upstream):
    refuse_first_token(upstream)
    stack.call("log_in")
    with stack.failing(lambda request: request.operation == "UpdateItem" and request.touches("entry#")):
        stack.call("read")
    upstream.on("/api", lambda request: UNAUTHORIZED if number_of(request) < 3 else "done")

    assert (stack.call("read")["result"], sent(upstream)) == ("done", [1, 2, 2, 3])


def test_a_401_in_a_nested_call_repeats_only_that_request(stack, upstream, agent):
    agent["tools"]["note"] = {"http": {"method": "POST", "url": f"{upstream.url}/note"}}
    source = "await tools.note({}); return await tools.read({})"
    agent["tools"]["outer"] = {"code": {"source": source, "tools": ["note", "read"]}}
    stack.apply(**agent)
    upstream.on("/api", UNAUTHORIZED)

    assert stack.call("outer")["status"] == "failed"
    assert (len(upstream.seen("/note")), sent(upstream)) == (1, [1, 2])


def test_a_401_from_a_models_server_renews_its_key(stack, agent):
    with OpenAi() as model:
        model.script(lambda request: UNAUTHORIZED if number_of(request) == 1 else "done")
        settings = model.settings | {"api_key": "${cache:token/access_token}"}
        agent["tools"]["ask"] = {"ai": {"instruction": "Answer.", "model": settings}, "timeout": 10}
        stack.apply(**agent)

        assert stack.call("ask")["result"] == "done"


def test_a_credential_made_from_a_conversations_value_is_not_sent_for_another(stack, upstream, agent):
    upstream.on("/find", lambda request: request.query["id"])
    upstream.on("/token", lambda request: {"access_token": f"access-token-{request.json['for']}"})
    upstream.on("/api", number_of)
    agent["caches"]["customer"] = {"description": "Who was found last"}
    agent["tools"]["log_in"]["http"]["body"] = {"for": "${cache:customer}"}
    agent["tools"]["find"] = {
        "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
        "http": {"url": f"{upstream.url}/find"},
        "reuse": {"cache": "customer"},
    }
    stack.apply(**agent)
    for each in "12":
        stack.call("find", {"id": each}, conversation=each)

    assert [stack.call("reused", conversation=each)["result"] for each in "1213"] == [1, 2, 1, None]


class TestSaves:
    @pytest.fixture(autouse=True)
    def rotating(self, stack, agent):
        agent["tools"]["log_in"]["http"]["form"] = {"refresh_token": "${secret:refresh}"}
        agent["tools"]["log_in"]["saves"] = {"refresh": "/refresh_token"}
        stack.apply(**agent)
        stack.set_secret("refresh", "refresh-token-0")

    @staticmethod
    def spent(upstream):
        return [request.form["refresh_token"].rpartition("-")[2] for request in upstream.seen("/token")]

    @staticmethod
    def is_save(request):
        return request.operation == "PutItem" and request.touches("secret#")

    def test_a_save_is_no_secret_change_and_can_not_be_viewed(self, stack, upstream):
        stack.call("reused")
        stack.advance(3600)
        stack.call("read")

        assert (self.spent(upstream), stack.call("reused")["cache"]["status"]) == (["0", "1"], "hit")
        viewed = stack.admin("GET", "/caches/token/value").json["value"]
        assert viewed == {"access_token": "access-token-2", "refresh_token": "[redacted:refresh]"}

    def test_people_with_tokens_of_their_own_spend_a_shared_secret_in_turn(self, stack, upstream):
        calls = together(10, lambda number: stack.call("read", person=f"user-{number}"))

        assert [call["status"] for call in calls] == ["succeeded"] * 10
        assert self.spent(upstream) == list("0123456789")

    def test_a_reply_without_a_new_token_keeps_the_old(self, stack, upstream):
        upstream.on("/token", {"access_token": "access-token-1"})
        stack.call("log_in")
        stack.call("log_in", refresh=True)

        assert self.spent(upstream) == ["0", "0"]

    def test_the_first_save_of_a_secret_leaves_its_token_usable(self, stack, upstream, agent):
        agent["tools"]["log_in"]["http"]["form"] = {"code": "once"}
        stack.apply(**agent)
        stack.admin("DELETE", "/secrets/refresh")
        stack.call("read")
        stack.call("read")

        assert sent(upstream) == [1, 1]

    @pytest.mark.parametrize("reply", [UNAUTHORIZED, Reply({}, 503), HANG_UP], ids=["401", "503", "no reply"])
    def test_the_filler_is_never_retried(self, stack, upstream, reply):
        upstream.on("/token", reply)

        assert (stack.call("read")["status"], self.spent(upstream)) == ("failed", ["0"])

    def test_a_value_that_someone_set_during_the_run_is_kept(self, stack, upstream):
        gate = Gate()
        upstream.on("/token", lambda request: gate.hold() or {"access_token": "a-1", "refresh_token": "r-1"})
        slow = stack.start(stack.call, "read")
        gate.await_arrivals()
        stack.set_secret("refresh", "refresh-token-reconnected")
        gate.open()
        slow.result()
        stack.call("read")

        assert self.spent(upstream) == ["0", "reconnected"]

    def test_nothing_is_spent_without_the_lock(self, stack, upstream):
        with stack.failing(lambda request: request.operation == "PutItem" and request.touches("lock#")):
            assert stack.call("read")["error"]["code"] == "store_unavailable"

        assert upstream.requests == []

    @pytest.mark.parametrize("landed", [False, True])
    def test_a_save_is_retried_and_comes_before_the_token_is_used(self, stack, upstream, landed):
        requests_at_each_try = []

        def flaky(request, send):
            if not self.is_save(request):
                return send()
            requests_at_each_try.append(sent(upstream))
            if len(requests_at_each_try) > 8:
                return send()
            if landed:
                send()
            raise outage()

        with stack.intercepting(flaky):
            assert stack.call("read")["status"] == "succeeded"
        stack.call("log_in", refresh=True)

        assert (requests_at_each_try, self.spent(upstream)) == ([[]] * 9, ["0", "1"])

    def test_a_save_that_fails_to_the_deadline_fails_the_call_and_raises_the_alarm(
        self, stack, upstream, capsys
    ):
        def down(request, send):
            if not self.is_save(request):
                return send()
            stack.advance(10)
            raise outage()

        with stack.intercepting(down):
            error = stack.call("read")["error"]

        assert (error["code"], sent(upstream)) == ("secret_not_saved", [])
        assert stack.admin("GET", "/caches/token/value").json["empty"] is True
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        assert [line["SecretSaveFailures"] for line in lines if "SecretSaveFailures" in line] == [[1]]

    def test_a_lock_that_was_never_released_lapses(self, stack, upstream):
        with stack.failing(lambda request: request.operation == "DeleteItem"):
            assert stack.call("read")["status"] == "succeeded"
        stack.advance(35)

        assert stack.call("log_in", refresh=True)["status"] == "succeeded"
        assert self.spent(upstream) == ["0", "1"]
