"""Features that are each right alone, used together."""

import pytest

from tests.support.tools import Held, calling, read, served, waiting, write
from tests.support.upstream import Reply

CUSTOMER = {"customer": {"description": "The customer at hand", "ttl": 600}}


@pytest.fixture
def lookup(upstream):
    upstream.on("/lookup", lambda seen: {"id": seen.json.get("id", "only")})
    return {
        "lookup": read(upstream, "/lookup", reuse={"cache": "customer"}),
        "mail": write(upstream, "/mail/${cache:customer/id}", writes=[]),
    }


def mailed(upstream):
    return [seen.path.removeprefix("/mail/") for seen in upstream.seen("/mail")]


def approve(stack, call):
    return stack.admin("POST", f"/calls/{call['id']}/approve").json


@pytest.mark.parametrize("tool", ["find", "outer"])
def test_a_reused_parent_leaves_a_cache_as_its_run_would(stack, upstream, lookup, tool):
    stack.apply(caches=CUSTOMER, tools={**lookup, "find": calling("lookup"), "outer": calling("find")})
    calls = [stack.call(tool, {"id": customer}, conversation="c") for customer in "aba"]
    stack.call("mail", conversation="c")
    assert mailed(upstream) == ["a"]
    assert [served(call) for call in calls] == ["cold", "cold", "hit"]


def test_a_parent_runs_again_once_the_value_that_it_left_has_ended(stack, lookup):
    stack.apply(
        caches={"customer": {**CUSTOMER["customer"], "ttl": 60}}, tools={**lookup, "find": calling("lookup")}
    )
    stack.call("find", {"id": "a"})
    stack.advance(61)
    assert served(stack.call("find", {"id": "a"})) == "expired"


def test_a_lookup_that_awaits_approval_empties_the_one_before(stack, upstream, lookup):
    lookup["lookup"]["approval"] = True
    stack.apply(caches=CUSTOMER, tools=lookup)
    approve(stack, stack.call("lookup", {"id": "a"}))
    waiting = stack.call("lookup", {"id": "b"})
    too_early = stack.call("mail")
    approve(stack, waiting)
    stack.call("mail")
    assert (too_early["error"]["code"], mailed(upstream)) == ("cache_empty", ["b"])


def test_approval_fixes_and_shows_a_value_that_only_a_nested_tool_uses(stack, upstream, lookup):
    stack.apply(caches=CUSTOMER, tools={**lookup, "notify": calling("mail", approval=True)})
    waiting = stack.call("notify")
    stack.call("lookup", {"id": "later"})
    assert stack.admin("GET", f"/calls/{waiting['id']}").json["substituted"] == {"customer": {"id": "only"}}
    approve(stack, waiting)
    assert mailed(upstream) == ["only"]


def test_an_approver_reads_a_waiting_call_but_no_hidden_value_and_no_other_call(stack, lookup):
    lookup["lookup"]["hide_output"] = lookup["mail"]["approval"] = True
    stack.apply(caches=CUSTOMER, tools=lookup)
    ended, waiting = stack.call("lookup", {"id": "a"}), stack.call("mail", {"id": 7})
    approver, stranger = stack.new_key(can=["approve"]), stack.new_key(can=["approve"], person="user-2")
    seen = stack.admin("GET", f"/calls/{waiting['id']}", key=approver).json
    assert (seen["arguments"], seen["substituted"]) == ({"id": 7}, {})
    assert stack.admin("GET", f"/calls/{ended['id']}", key=approver).status == 403
    assert stack.admin("GET", f"/calls/{waiting['id']}", key=stranger).status == 403


def test_a_long_run_does_not_use_a_value_past_its_window(stack, upstream, lookup):
    upstream.on("/slow", lambda _: stack.advance(100) or {})
    tools = {
        **lookup,
        "slow": read(upstream, "/slow", timeout=200),
        "job": calling("slow", "mail", timeout=300),
    }
    stack.apply(caches={"customer": {**CUSTOMER["customer"], "ttl": 60}}, tools=tools)
    stack.call("lookup", {"id": "old"})
    stack.runs_worker = False

    def deliver(request, send):
        reply = send()
        if request.operation == "Invoke":
            stack.run_worker(stack.worker_events[0])
        return reply

    with stack.intercepting(deliver):
        stack.call("job")
    assert mailed(upstream) == ["only"]


def test_code_can_fill_a_credential_through_a_reusing_tool(stack, upstream):
    upstream.on(
        "/token", {"access_token": "the-same-access-token", "refresh_token": "the-same-refresh-token"}
    )
    refusals = [Reply({}, 401)]
    upstream.on("/api", lambda _: refusals.pop() if refusals else {"ok": True})
    exchange = {"method": "POST", "url": upstream.url + "/token", "form": {"token": "${secret:refresh}"}}
    stack.apply(
        secrets={"refresh": {}},
        caches={"login": {"description": "Token", "ttl": 600, "credential": True}},
        tools={
            "exchange": {"http": exchange, "reuse": {"ttl": 600}},
            "log_in": {
                "code": {"source": "return tools.exchange({})", "tools": ["exchange"]},
                "reuse": {"cache": "login"},
                "saves": {"refresh": "/refresh_token"},
            },
            "api": {
                "http": {
                    "url": upstream.url + "/api",
                    "headers": {"Authorization": "${cache:login/access_token}"},
                }
            },
        },
    )
    stack.set_secret("refresh", "the-same-refresh-token")

    call = stack.call("api")

    assert call["result"] == {"ok": True}
    assert [seen.form["token"] for seen in upstream.seen("/token")] == ["the-same-refresh-token"] * 2
    assert [seen.headers["Authorization"] for seen in upstream.seen("/api")] == ["the-same-access-token"] * 2
    assert "the-same" not in stack.admin("GET", f"/calls/{call['id']}").text
    direct = stack.call("exchange")
    assert (served(direct), set(direct["result"].values())) == (
        "cold",
        {"[redacted:login]", "[redacted:refresh]"},
    )


def test_a_tool_that_wrote_and_then_failed_says_so(stack, upstream):
    upstream.on("/read", Reply({}, 500))
    stack.apply(tools={"pay": write(upstream), "check": read(upstream), "both": calling("pay", "check")})
    assert "it had called `pay`" in stack.call("both")["error"]["message"]


@pytest.mark.parametrize("added", [{"properties": {"n": {"default": 1}}}, {"required": ["n"]}, None])
def test_a_repeat_gets_the_first_call_back_even_after_an_edit(stack, upstream, added):
    stack.apply(tools={"pay": write(upstream)})
    first = stack.call("pay", {"id": 1}, headers={"Idempotency-Key": "k"})
    stack.apply(tools={"pay": write(upstream, parameters={"type": "object", **added})} if added else {})
    assert stack.call("pay", {"id": 1}, headers={"Idempotency-Key": "k"}) == first
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(("more", "sent"), [({}, []), ({"additionalProperties": True}, [{"id", "admin"}])])
def test_an_undeclared_argument_goes_upstream_only_where_the_schema_says_so(
    stack, upstream, method, more, sent
):
    parameters = {"type": "object", "properties": {"id": {}}, **more}
    stack.apply(tools={"tool": {"parameters": parameters, "http": {"method": method, "url": upstream.url}}})
    response = stack.gateway("POST", "/tools/tool/calls", {"arguments": {"id": 1, "admin": True}})
    assert response.status == (200 if sent else 422)
    assert [set(seen.query or seen.json) for seen in upstream.requests] == sent


def test_a_record_can_be_reported_as_a_number(stack, upstream):
    stack.apply(tools={"get": read(upstream, reads=["{id}"])})
    stack.call("get", {"id": "42"})
    stack.gateway("POST", "/invalidate", {"records": [42]})
    assert served(stack.call("get", {"id": "42"})) == "invalidated"


def test_the_check_warns_of_a_parent_that_would_cut_its_nested_call_short(stack, upstream):
    tools = {"get": read(upstream, timeout=60), "parent": calling("get", timeout=10)}
    [warning] = stack.admin("POST", "/check", {"tools": tools}).json["warnings"]
    assert (warning["place"], "get" in warning["message"]) == ("tools.parent.timeout", True)


def test_a_waiter_that_shares_a_parents_outcome_gets_the_value_that_it_left(stack, upstream, lookup):
    find = calling("lookup", "extras")
    find["code"]["source"] = "await tools.lookup(args); return tools.extras({}).catch(() => 'no extras')"
    stack.apply(caches=CUSTOMER, tools={**lookup, "extras": read(upstream, "/extras"), "find": find})
    stack.call("lookup", {"id": "a"}, conversation="mine")
    leader = Held(stack, upstream, "find", {"id": "b"}, path="/extras", reply=Reply(status=400))
    [waiter] = waiting(stack, 1, "find", {"id": "b"}, conversation="mine")
    leader.finish()
    assert (waiter.result()["result"], waiter.result()["cache"]["joined"]) == ("no extras", True)

    stack.call("mail", conversation="mine")

    assert mailed(upstream) == ["b"]


def test_a_waiter_that_shares_a_partial_result_is_told_of_its_next_page(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    leader = Held(stack, upstream, "read", reply=Reply([1], 206, {"Link": "</read?page=2>; rel=next"}))
    [waiter] = waiting(stack, 1, "read")

    assert leader.finish()["next_page"] == waiter.result()["next_page"] == {"page": "2"}


def test_a_short_hidden_value_is_not_among_the_next_pages_parameters(stack, upstream, lookup):
    lookup["lookup"]["hide_output"] = True
    upstream.on("/orders", lambda seen: Reply([], headers={"Link": f"<{seen.target}&page=2>; rel=next"}))
    orders = {"http": {"url": upstream.url + "/orders?pin=${cache:customer/id}"}}
    stack.apply(caches=CUSTOMER, tools={**lookup, "orders": orders})
    stack.call("lookup", {"id": "4711"})

    assert stack.call("orders")["next_page"] == {"page": "2"}


@pytest.mark.parametrize("timeout", [25, 60], ids=["with a key", "in the worker"])
def test_a_summary_history_quotes_no_argument_and_the_caller_still_gets_all(stack, upstream, timeout):
    phone = "555-0100"
    upstream.on("/list", Reply([], headers={"Link": f"</list?phone={phone}&page=2>; rel=next"}))
    upstream.on("/refuse", Reply(f"no such phone: {phone}", 400))
    throw = {"code": {"source": "throw new Error(args.id)"}}
    tools = {"list": read(upstream, "/list"), "refuse": read(upstream, "/refuse"), "throw": calling() | throw}
    stack.apply(history="summary", tools={name: tool | {"timeout": timeout} for name, tool in tools.items()})

    for tool in tools:
        first, repeat = (stack.call(tool, {"id": phone}, headers={"Idempotency-Key": tool}) for _ in "12")
        assert phone in str(first)
        assert repeat == first
        assert phone not in stack.admin("GET", f"/calls/{first['id']}").text
    assert phone not in stack.admin("GET", "/calls").text


@pytest.mark.parametrize("token", ["${secret:token}", "none"], ids=["to send", "to redact"])
def test_a_check_that_the_store_keeps_from_running_gives_the_hit(stack, upstream, token):
    checked = read(upstream, f"/read?token={token}", reuse={"ttl": 300, "verify": 1})
    stack.apply(secrets={"token": {}}, tools={"read": checked})
    stack.set_secret("token", "a-long-secret")
    stack.call("read")
    stack.restart()

    with stack.failing(lambda request: request.service == "kms"):
        call = stack.call("read")

    assert (served(call), call["result"]) == ("hit", {"run": 1})


def test_a_long_runs_nested_call_uses_the_value_that_was_current_when_it_was_made(stack, upstream, lookup):
    notify = calling("slow", "mail", timeout=60)
    stack.apply(caches=CUSTOMER, tools={**lookup, "slow": read(upstream, "/slow"), "notify": notify})
    stack.call("lookup", {"id": "a"})
    running = Held(stack, upstream, "notify", path="/slow")

    stack.call("lookup", {"id": "b"})
    running.finish()
    stack.call("mail")

    assert mailed(upstream) == ["a", "b"]


def test_a_nested_write_that_may_still_land_keeps_its_parents_records_marked(stack, upstream):
    upstream.on("/write", Reply(status=503))
    tools = {
        "read": read(upstream, reads=["order:{id}"]),
        "post": write(upstream, writes=[]),
        "cancel": calling("post", reuse=None, writes=["order:{id}"]),
    }
    stack.apply(tools=tools)
    stack.call("cancel", {"id": 1})

    assert stack.call("read", {"id": 1})["cache"]["not_stored"] == "write_in_flight"
