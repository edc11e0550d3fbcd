import pytest

from tests.support.stack import together

DAY = 24 * 3600
ORDER = {"type": "object", "properties": {"id": {"type": "string"}}}


@pytest.fixture
def tools(stack, upstream):
    defined = {
        "cancel": {
            "parameters": ORDER,
            "http": {"method": "POST", "url": upstream.url + "/cancel/{id}"},
            "approval": True,
        },
        "get": {"parameters": ORDER, "http": {"url": upstream.url + "/get/{id}"}, "reuse": {}},
    }
    stack.apply(tools=defined)
    return defined


def decide(stack, call, decision="approve", **options):
    return stack.admin("POST", f"/calls/{call['id']}/{decision}", **options)


def test_a_call_waits_and_runs_only_once_approved(stack, upstream, tools):
    asked = stack.gateway("POST", "/tools/cancel/calls", {"arguments": {"id": "7"}})
    assert (asked.status, asked.json["status"]) == (202, "awaiting_approval")
    assert (asked.json["cache"]["status"], asked.json["cache"]["reason"]) == ("bypass", "approval")
    assert upstream.requests == []
    assert stack.gateway("GET", f"/calls/{asked.json['id']}").status == 202

    approved = decide(stack, asked.json)

    assert (approved.status, approved.json["result"]) == (200, {"run": 1})
    assert stack.gateway("GET", f"/calls/{asked.json['id']}").json == approved.json
    assert [seen.path for seen in upstream.requests] == ["/cancel/7"]


def test_five_approvals_at_once_run_it_once(stack, upstream, tools):
    call = stack.call("cancel", {"id": "7"})
    statuses = together(5, lambda _: decide(stack, call).status)
    assert sorted(statuses) == [200, 409, 409, 409, 409]
    assert len(upstream.requests) == 1


def test_a_caller_who_waits_gets_the_result_when_it_is_approved(stack, tools):
    call = stack.call("cancel", {"id": "7"})
    waiting = stack.start(stack.gateway, "GET", f"/calls/{call['id']}?wait=20")
    decide(stack, call)
    assert waiting.result().json["result"] == {"run": 1}


def test_a_denied_call_never_runs(stack, upstream, tools):
    call = stack.call("cancel", {"id": "7"})
    assert decide(stack, call, "deny").json["status"] == "denied"
    assert (decide(stack, call).status, decide(stack, call, "deny").status) == (409, 409)
    seen = stack.gateway("GET", f"/calls/{call['id']}")
    assert (seen.status, seen.json["status"]) == (200, "denied")
    assert upstream.requests == []


def test_of_an_approval_and_a_denial_at_once_one_holds(stack, upstream, tools):
    call = stack.call("cancel", {"id": "7"})
    approval, denial = together(2, lambda number: decide(stack, call, ["approve", "deny"][number]).status)
    assert sorted([approval, denial]) == [200, 409]
    assert len(upstream.requests) == (approval == 200)


def test_approval_lapses_after_a_day(stack, upstream, tools):
    call = stack.call("cancel", {"id": "7"})
    stack.advance(DAY + 1)
    assert decide(stack, call).status == 409
    assert stack.gateway("GET", f"/calls/{call['id']}").json["error"]["code"] == "approval_expired"
    assert stack.admin("GET", "/calls?status=awaiting_approval").json["items"] == []


@pytest.mark.parametrize("keep_results", [False, True])
def test_a_call_to_a_tool_that_was_edited_since_cannot_be_approved(stack, upstream, tools, keep_results):
    call = stack.call("cancel", {"id": "7"})
    tools["cancel"]["http"]["url"] = upstream.url + "/delete/{id}"
    assert "cannot_approve" not in stack.admin("GET", f"/calls/{call['id']}").json
    stack.apply(tools=tools, keep_results=keep_results)
    refusal = decide(stack, call)
    assert refusal.status == 409
    for key in (stack.admin_key, stack.new_key(can=["approve"])):
        assert (
            stack.admin("GET", f"/calls/{call['id']}", key=key).json["cannot_approve"]
            == refusal.json["detail"]
        )
    assert decide(stack, call, "deny").status == 200


def test_a_new_description_does_not_void_a_waiting_call(stack, tools):
    call = stack.call("cancel", {"id": "7"})
    tools["cancel"]["description"] = "Cancel an order."
    stack.apply(tools=tools)
    assert decide(stack, call).json["status"] == "succeeded"


def test_an_edit_between_approval_and_run_fails_the_call(stack, upstream, tools):
    stack.runs_worker = False
    call = stack.call("cancel", {"id": "7"})

    def edit_then_deliver(request, send):
        reply = send()
        if request.operation == "Invoke":
            stack.apply(tools={"get": tools["get"]})
            stack.run_worker(stack.worker_events[0])
        return reply

    with stack.intercepting(edit_then_deliver):
        assert decide(stack, call).json["error"]["code"] == "edited"
    assert upstream.requests == []


def test_substituted_values_are_fixed_when_approval_is_asked(stack, upstream, tools):
    upstream.on("/get", lambda seen: {"customer": seen.path[-1]})
    tools["get"]["reuse"] = {"cache": "found"}
    tools["cancel"]["http"]["url"] = upstream.url + "/cancel/${cache:found/customer}"
    stack.apply(tools=tools, caches={"found": {"description": "The customer", "ttl": 60}})
    stack.call("get", {"id": "a"})
    call = stack.call("cancel")
    stack.call("get", {"id": "b"})
    stack.advance(3600)
    decide(stack, call)
    assert [seen.path for seen in upstream.seen("/cancel")] == ["/cancel/a"]


def test_a_write_costs_hits_when_it_is_approved_and_not_before(stack, tools):
    stack.call("get", {"id": "7"})
    call = stack.call("cancel", {"id": "7"})
    assert stack.call("get", {"id": "7"})["cache"]["status"] == "hit"
    decide(stack, call)
    assert stack.call("get", {"id": "7"})["cache"]["invalidated_by"] == "cancel"


def test_an_approved_read_is_never_reused(stack, upstream, tools):
    stack.apply(tools={"get": {**tools["get"], "approval": True}})
    results = [decide(stack, stack.call("get", {"id": "7"})).json["result"] for _ in range(2)]
    assert results == [{"run": 1}, {"run": 2}]


def test_an_approver_key_decides_within_its_own_scope(stack, tools):
    approver = stack.new_key(account="acme", person="*", can=["approve"])
    ours = stack.call("cancel", {"id": "7"}, account="acme", person="user-1")
    theirs = stack.call("cancel", {"id": "7"}, account="other", person="user-1")
    caller = stack.new_key(account="acme", person="user-1")
    assert decide(stack, ours, key=caller).status == 403
    assert decide(stack, theirs, key=approver).status == 404
    assert decide(stack, ours, key=approver).status == 200
    assert stack.admin("GET", "/calls", key=approver).status == 403


def test_an_approval_that_reaches_no_worker_can_be_given_again(stack, upstream, tools):
    call = stack.call("cancel", {"id": "7"})
    with stack.failing(lambda request: request.operation == "Invoke"):
        assert decide(stack, call).status == 503
    assert decide(stack, call).json["status"] == "succeeded"
    assert len(upstream.requests) == 1


def test_a_request_for_approval_that_cannot_be_recorded_gets_503(stack, tools):
    with stack.failing(lambda request: request.operation == "PutItem"):
        assert stack.gateway("POST", "/tools/cancel/calls", {"arguments": {"id": "7"}}).status == 503
    assert stack.admin("GET", "/calls").json["items"] == []


def test_an_approver_sees_the_whole_arguments(stack, tools):
    arguments = {"id": "7" * 500_000}
    call = stack.call("cancel", arguments)
    assert [each["id"] for each in stack.admin("GET", "/calls?status=awaiting_approval").json["items"]] == [
        call["id"]
    ]
    assert stack.admin("GET", f"/calls/{call['id']}").json["arguments"] == arguments


def identical(stack, call, **options):
    detail = stack.admin("GET", f"/calls/{call['id']}", **options).json
    return [(each["id"], each["status"]) for each in detail.get("identical", [])]


@pytest.mark.parametrize("history", ["full", "summary"])
def test_an_approver_is_shown_an_identical_call_that_waits_or_was_approved(stack, tools, history):
    stack.apply(tools=tools, history=history)
    approver = stack.new_key(can=["approve"])
    first = stack.call("cancel", {"id": "7"}, conversation="one")
    assert identical(stack, first) == []
    decide(stack, stack.call("cancel", {"id": "7"}), "deny")
    stack.call("cancel", {"id": "8"})
    stack.call("cancel", {"id": "7"}, person="another")
    second = stack.call("cancel", {"id": "7"}, conversation="two")

    assert identical(stack, first) == [(second["id"], "awaiting_approval")]
    assert identical(stack, second, key=approver) == [(first["id"], "awaiting_approval")]
    decide(stack, first)
    assert identical(stack, second) == [(first["id"], "succeeded")]

    stack.advance(DAY + 60)
    assert identical(stack, stack.call("cancel", {"id": "7"}))[-1] == (first["id"], "succeeded")
    stack.advance(2 * DAY + 60)
    assert identical(stack, stack.call("cancel", {"id": "7"})) == []


def test_calls_that_would_use_other_cached_values_are_not_identical(stack, upstream, tools):
    refund = {
        "http": {"method": "POST", "url": upstream.url + "/refund/${cache:order/run}"},
        "approval": True,
    }
    get = tools["get"] | {"reuse": {"cache": "order"}}
    stack.apply(caches={"order": {"description": "The order"}}, tools={"get": get, "refund": refund})
    stack.call("get", {"id": "7"})
    stack.call("refund")
    stack.call("get", {"id": "8"})
    first, second = stack.call("refund"), stack.call("refund")

    assert identical(stack, second) == [(first["id"], "awaiting_approval")]
