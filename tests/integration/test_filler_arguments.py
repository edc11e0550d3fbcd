"""A credential belongs to its filler's arguments, as with `login(tenant)`, and a value to its latest run."""

import pytest

from tests.support.tools import read, served, write
from tests.support.upstream import Reply

TENANT = {"type": "object", "properties": {"tenant": {"type": "string", "default": "home"}}}


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    upstream.on("/login", lambda seen: f"{seen.json['tenant']}.token-{len(upstream.seen('/login'))}")
    upstream.on("/api", tenant_of)
    api = {"url": f"{upstream.url}/api", "headers": {"Authorization": "${cache:token}"}}
    login = {"method": "POST", "url": f"{upstream.url}/login"}
    source = "await tools.login({tenant: 'c'}); return tools.me({})"
    stack.apply(
        caches={"token": {"description": "A token", "credential": True}},
        tools={
            "login": {"http": login, "parameters": TENANT, "reuse": {"cache": "token"}},
            "me": {"http": api, "reuse": {"ttl": 300}},
            "change": {"http": api | {"method": "POST"}},
            "refund": {"http": api | {"method": "POST"}, "approval": True},
            "as_c": {"code": {"source": source, "tools": ["login", "me"]}},
            "change_as_c": {
                "code": {
                    "source": "await tools.as_c({}); return tools.change({})",
                    "tools": ["as_c", "change"],
                }
            },
        },
    )


def tenant_of(request):
    return request.headers["Authorization"].partition(".")[0]


def test_results_are_kept_apart_by_the_login(stack):
    seen = []
    for tenant in ("a", "b", "a", "home"):
        stack.call("login", {"tenant": tenant})
        call = stack.call("me")
        seen.append((call["result"], served(call)))

    assert seen == [("a", "cold"), ("b", "cold"), ("a", "hit"), ("home", "cold")]
    assert stack.call("as_c")["result"] == "c"


def test_an_approved_call_runs_as_whoever_asked(stack):
    stack.call("login", {"tenant": "a"})
    waiting = stack.call("refund")
    stack.call("login", {"tenant": "b"})

    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").json["result"] == "a"
    assert stack.call("me")["result"] == "b"


def test_a_renewal_uses_the_same_arguments(stack, upstream):
    stack.call("login", {"tenant": "a"})
    upstream.on(
        "/api", lambda seen: Reply(status=401) if len(upstream.seen("/api")) == 1 else tenant_of(seen)
    )

    assert stack.call("change")["result"] == "a"
    stack.advance(7200)
    assert stack.call("change")["result"] == "a"
    assert [each.json for each in upstream.seen("/login")] == [{"tenant": "a"}] * 3


def test_a_value_that_could_not_be_replaced_is_not_sent(stack, upstream):
    numbers = iter([1, 2, 3])
    upstream.on("/read", lambda request: next(numbers))
    sending = write(upstream)
    sending["http"]["body"] = {"number": "${cache:number}"}
    stack.apply(
        caches={"number": {"description": "A number"}},
        tools={"fill": read(upstream, reuse={"cache": "number"}), "send": sending},
    )
    stack.call("fill")
    with stack.failing(lambda request: request.operation == "PutItem"):
        assert stack.call("fill", refresh=True)["result"] == 2

    stack.call("send")

    assert upstream.seen("/write")[0].json == {"number": 2}


def test_a_login_two_levels_down_holds_for_the_rest_of_the_run(stack):
    stack.call("login", {"tenant": "a"})

    assert stack.call("change_as_c")["result"] == "c"


def test_a_conversation_shows_the_answer_for_the_latest_login_though_it_is_an_older_hit(stack):
    for tenant in "aba":
        stack.call("login", {"tenant": tenant})
        stack.call("me", conversation="chat")

    context = stack.gateway("GET", "/context", conversation="chat").json

    assert [entry["outdated"] for entry in context["entries"]] == [False]
    assert 'result: "a"' in context["text"]
