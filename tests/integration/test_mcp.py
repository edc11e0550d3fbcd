"""The agents' MCP endpoint, message by message. Results are held to the official types of their era."""

import base64
import json
import subprocess
import sys

import pytest
from mcp_types.methods import validate_server_result

from tests.support.upstream import Gate, Reply
from toolstash.api.mcp import agent
from toolstash.definitions import limits
from toolstash.services.runtime import current_runtime

MODERN, LEGACY = "2026-07-28", "2025-11-25"
VERSION, CAPABILITIES = (
    f"io.modelcontextprotocol/{name}" for name in ("protocolVersion", "clientCapabilities")
)
BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
HELLO = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
both_eras = pytest.mark.parametrize("version", [MODERN, LEGACY])


class Endpoint:
    def __init__(self, stack, version):
        self.stack, self.version = stack, version
        self.key = stack.new_key()

    def send(self, method, params=None, *, meta=None, headers=None, **options):
        """A header or `_meta` member that is given as None is left out."""
        params, sent = dict(params or {}), {"MCP-Protocol-Version": self.version}
        if self.version == MODERN:
            meta = {VERSION: MODERN, CAPABILITIES: {}, **(meta or {})}
            sent |= {"Mcp-Method": method, "Mcp-Name": params.get("name")}
        if meta:
            params["_meta"] = {name: value for name, value in meta.items() if value is not None}
        sent = {name: value for name, value in (sent | (headers or {})).items() if value is not None}
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        return self.stack.gateway("POST", "/mcp", body, headers=sent, **{"key": self.key, **options})

    def result(self, method, params=None, **options):
        response = self.send(method, params, **options)
        assert (response.status, response.json["id"]) == (200, 7), response.text
        validate_server_result(method, self.version, response.json["result"])
        return response.json["result"]

    def call(self, name, arguments=None, **options):
        return self.result("tools/call", {"name": name, "arguments": arguments}, **options)


@pytest.fixture
def version():
    return MODERN


@pytest.fixture
def tools(upstream):
    read, write = {"url": f"{upstream.url}/read"}, {"method": "POST", "url": f"{upstream.url}/write"}
    return {
        "get": {"parameters": BY_ID, "http": read, "reuse": {"ttl": 300}},
        "read": {"http": read, "reuse": {}},
        "write": {"http": write},
        "refund": {"http": write, "approval": True},
        "slow": {"http": read, "timeout": 60},
        "hidden": {"http": read, "hide_output": True},
        "inner": {"http": read, "internal": True},
    }


@pytest.fixture
def mcp(stack, tools, version):
    stack.apply(tools=tools)
    return Endpoint(stack, version)


def refusal(response):
    assert response.json["jsonrpc"] == "2.0"
    return response.status, response.json["error"]["code"]


def text(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def cache(result):
    return result["_meta"]["toolstash/cache"]


def test_discovery_names_every_version_and_forbids_shared_caching(mcp):
    found = mcp.result("server/discover")

    assert found["supportedVersions"] == [MODERN, LEGACY, "2025-06-18", "2025-03-26"]
    assert (found["resultType"], found["cacheScope"]) == ("complete", "private")
    assert found["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "toolstash"


@pytest.mark.parametrize("version", [LEGACY])
def test_initialize_echoes_a_known_version_and_else_offers_the_newest_legacy_one(mcp):
    def offered(wanted):
        params = {"protocolVersion": wanted, **HELLO}
        return mcp.result("initialize", params, headers={"MCP-Protocol-Version": None})["protocolVersion"]

    assert [offered(each) for each in ("2025-03-26", "2025-06-18")] == ["2025-03-26", "2025-06-18"]
    assert [offered(each) for each in ("2024-11-05", MODERN, [])] == [LEGACY] * 3
    assert mcp.result("ping") == {}
    assert "mcp-session-id" not in mcp.send("initialize", HELLO).headers


@both_eras
def test_the_list_leaves_out_internal_tools_and_adds_the_built_in_one(mcp, version):
    listed = mcp.result("tools/list")

    names = [tool["name"] for tool in listed["tools"]]
    assert names == ["get", "read", "write", "refund", "slow", "hidden", "get_call_result"]
    assert ("ttlMs" in listed) == ("resultType" in listed) == (version == MODERN)


@both_eras
def test_a_hit_tells_the_model_its_age_and_refresh_runs_the_tool(mcp, stack, upstream):
    miss = mcp.call("get", {"id": "1"})
    stack.advance(120)
    hit = mcp.call("get", {"id": "1"})
    fresh = mcp.call("get", {"id": "1", "_refresh": True})

    assert miss["content"] == [{"type": "text", "text": '{"run":1}'}]
    assert (cache(hit)["status"], hit["structuredContent"]) == ("hit", {"run": 1})
    assert cache(hit)["age"] >= 120
    assert f"fetched {round(cache(hit)['age'])} s ago" in text(hit)
    assert (cache(fresh)["reason"], fresh["structuredContent"]) == ("refresh", {"run": 2})
    assert upstream.requests[-1].query == {"id": "1"}


def test_a_warm_hit_is_two_store_requests(mcp, stack):
    mcp.call("read")
    with stack.counting() as requests:
        assert cache(mcp.call("read", meta={"toolstash/conversation": "chat-1"}))["status"] == "hit"

    assert [request.operation for request in requests] == ["BatchGetItem", "BatchWriteItem"]


def test_a_warm_instance_sees_a_new_tool_and_a_revoked_key(mcp, stack, tools):
    mcp.call("read")
    remembered = current_runtime().store.agents.remembered
    before = dict(remembered)
    stack.apply(tools=tools | {"new": tools["read"]})
    remembered.update(before)  # As on an instance that the edit did not pass through.
    assert mcp.call("new")["isError"] is False

    stack.admin("DELETE", f"/keys/{stack.admin('GET', '/keys').json['items'][0]['id']}")
    for name in ("get", "nothing", "read"):
        assert refusal(mcp.send("tools/call", {"name": name})) == (401, 401)


@both_eras
def test_structured_content_is_exact_and_in_the_legacy_era_an_object(mcp, upstream, version):
    for value in (None, False, 0, "", "text", [1], 2**70, {"b": 1, "a": None}):
        upstream.on("/read", Reply(value))
        result = mcp.call("read", {"_refresh": True})

        as_it_is = version == MODERN or isinstance(value, dict)
        assert json.dumps(result["structuredContent"]) == json.dumps(value if as_it_is else {"result": value})
        assert text(result) == (value if value == "text" else json.dumps(value, separators=(",", ":")))


@both_eras
def test_invalid_arguments_are_a_result_that_names_the_fault(mcp, upstream):
    for arguments, fault in [
        ({}, "id"),
        ({"id": 5}, "arguments.id"),
        ({"id": "1", "_refresh": "yes"}, "arguments._refresh"),
        ({"id": "x" * 1_100_000}, "1 MB"),
    ]:
        result = mcp.call("get", arguments)
        assert result["isError"] is True
        assert fault in text(result)
    assert not upstream.requests


def test_a_failure_carries_the_upstreams_status_and_words(mcp, upstream):
    upstream.on("/read", Reply({"why": "slow down"}, 429, {"Retry-After": "3"}))
    result = mcp.call("read")

    assert (result["isError"], cache(result)["not_stored"]) == (True, "failed")
    assert all(part in text(result) for part in ("429", "slow down", '"retry_after":3'))


def test_hidden_output_is_nowhere_in_the_reply(mcp, upstream):
    upstream.on("/read", {"customer": "c-4711"})
    result = mcp.call("hidden")

    assert "c-4711" not in json.dumps(result)
    assert (result["isError"], text(result)) == (False, "The call succeeded. Its output is hidden.")


@both_eras
def test_files_are_content_of_their_own_kind(mcp, upstream):
    def block(media_type):
        headers = {"Content-Type": media_type, "Content-Disposition": 'attachment; filename="a b#.x"'}
        upstream.on("/read", Reply(b"\x89\x00", headers=headers))
        result = mcp.call("read")
        assert json.dumps(result).count("iQA=") == 1
        assert "a b#.x" in text(result)
        return result["content"][0]

    assert block("image/png") == {"type": "image", "data": "iQA=", "mimeType": "image/png"}
    assert block("audio/mpeg") == {"type": "audio", "data": "iQA=", "mimeType": "audio/mpeg"}
    assert block("image/tiff")["type"] == "resource"
    document = block("application/pdf")["resource"]
    assert (document["blob"], document["mimeType"]) == ("iQA=", "application/pdf")
    assert document["uri"].endswith("/a%20b%23.x")


def test_json_that_only_resembles_a_file_stays_json(mcp, upstream):
    file = {"media_type": "image/png", "name": None, "base64": "iQA="}
    for value in ({"file": file | {"base64": "né!"}}, {"file": file | {"size": 2}}, {"file": file, "n": 1}):
        upstream.on("/read", value)
        assert mcp.call("read", {"_refresh": True})["structuredContent"] == value


@pytest.mark.parametrize("version", [LEGACY])
@pytest.mark.parametrize("character", ["x", '"', "é", "😀", "\x01"])
@pytest.mark.parametrize("in_list", [False, True])
def test_a_result_of_four_megabytes_fits_a_reply_whole(mcp, upstream, character, in_list):
    width = len(json.dumps(character, ensure_ascii=False).encode()) - 2
    filler = character * ((limits.RESULT_BYTES - 4) // width)
    upstream.on("/read", Reply(json.dumps([filler] if in_list else filler, ensure_ascii=False).encode()))
    result = mcp.call("read")

    whole = result["structuredContent"]["result"][0] if in_list else text(result)
    assert (len(whole), set(whole)) == (len(filler), {character})
    assert ("only the start" in text(result)) == in_list


def test_a_file_of_three_megabytes_fits_a_reply(mcp, upstream):
    upstream.on("/read", Reply(b"\xff" * 3_100_000, headers={"Content-Type": "image/png"}))

    assert len(base64.b64decode(mcp.call("read")["content"][0]["data"])) == 3_100_000


def test_a_write_whose_result_was_cut_says_that_it_succeeded(mcp, upstream):
    upstream.on("/write", "x" * (limits.RESULT_BYTES + 10))
    result = mcp.call("write")

    assert result["isError"] is False
    assert "succeeded, but this is only the start" in result["content"][-1]["text"]


def test_a_call_that_awaits_approval_is_collected_by_its_own_scope_alone(mcp, stack, upstream):
    waiting = mcp.call("refund")
    wanted = {"id": waiting["structuredContent"]["id"]}
    assert waiting["isError"] is False
    assert wanted["id"] in text(waiting)
    assert mcp.call("get_call_result", wanted)["structuredContent"]["status"] == "awaiting_approval"

    stack.admin("POST", f"/calls/{wanted['id']}/approve")

    assert mcp.call("get_call_result", wanted)["structuredContent"] == {"run": 1}
    assert "no such call" in text(mcp.call("get_call_result", wanted, key=stack.new_key(person="user-2")))
    assert all(mcp.call("get_call_result", bad)["isError"] for bad in ({}, {"id": 1}, {"id": ""}))
    assert len(upstream.requests) == 1


def test_a_denied_call_is_an_error(mcp, stack):
    call_id = mcp.call("refund")["_meta"]["toolstash/call"]["id"]
    stack.admin("POST", f"/calls/{call_id}/deny")
    result = mcp.call("get_call_result", {"id": call_id})

    assert result["isError"] is True
    assert "denied" in text(result)


def test_a_long_run_returns_its_id_and_collecting_waits_for_it(mcp, stack, upstream, monkeypatch):
    gate = Gate()
    upstream.on("/read", lambda _: gate.hold() or {"done": True})
    with monkeypatch.context() as patch:
        patch.setattr(limits, "WAIT_SECONDS", 0)
        running = mcp.call("slow")["structuredContent"]
    assert running["status"] == "running"
    gate.await_arrivals()
    polls = []

    def open_on_second_look(request, send):
        reply = send()
        polls.extend([request] if request.touches("log#") and request.operation == "BatchGetItem" else [])
        if len(polls) == 2:
            gate.open()
        return reply

    with stack.intercepting(open_on_second_look):
        assert mcp.call("get_call_result", {"id": running["id"]})["structuredContent"] == {"done": True}


def test_an_idempotency_key_makes_a_repeated_write_run_once(mcp, upstream):
    once = {"headers": {"Idempotency-Key": "k-1"}}

    assert mcp.call("write", **once) == mcp.call("write", **once)
    assert refusal(mcp.send("tools/call", {"name": "read"}, **once)) == (409, 409)
    mcp.call("write")
    assert len(upstream.requests) == 2


@both_eras
def test_an_idempotency_key_may_be_in_meta(mcp, version, upstream):
    once, write = {"toolstash/idempotency_key": "k-1"}, {"name": "write"}

    assert mcp.call("write", meta=once) == mcp.call("write", meta=once)
    mcp.call("write", headers={"Idempotency-Key": "k-1"})
    assert mcp.send("tools/call", write, meta=once, headers={"Idempotency-Key": "k-2"}).status == 400
    assert mcp.send("tools/call", write, meta={"toolstash/idempotency_key": 1}).status == 400
    assert len(upstream.requests) == 1


@both_eras
def test_a_key_for_anyone_needs_a_person_only_to_call(mcp, stack, version, upstream):
    mcp.key = stack.new_key(person="*")
    mcp.result(*(("server/discover",) if version == MODERN else ("initialize", HELLO)))
    mcp.result("tools/list")

    for name in ("read", "get_call_result"):
        response = mcp.send("tools/call", {"name": name})
        assert refusal(response) == (400, 400)
        assert "Toolstash-Person" in response.json["error"]["message"]
    assert not upstream.requests


@both_eras
def test_meta_names_the_scope_as_the_headers_do(mcp, stack):
    mcp.key = stack.new_key(account="acme", person="*")
    first = {"toolstash/person": "user-1", "toolstash/conversation": "chat-1"}

    assert cache(mcp.call("read", meta=first))["status"] == "miss"
    assert cache(mcp.call("read", person="user-1"))["status"] == "hit"
    assert cache(mcp.call("read", meta=first, person="user-1"))["status"] == "hit"
    assert cache(mcp.call("read", meta={"toolstash/person": "user-2"}))["status"] == "miss"
    context = stack.gateway("GET", "/context", key=mcp.key, person="user-1", conversation="chat-1")
    assert [entry["tool"] for entry in context.json["entries"]] == ["read"]


def test_meta_is_held_to_the_headers_rules(mcp, stack, upstream):
    mcp.key = stack.new_key(account="acme", person="*")

    def status(meta, **headers):
        return mcp.send("tools/call", {"name": "read"}, meta=meta, **headers).status

    assert status({"toolstash/person": "user-1"}, person="user-2") == 400
    assert status({"toolstash/conversation": "a"}, person="user-1", conversation="b") == 400
    assert status({"toolstash/account": "other"}, person="user-1") == 403
    assert status({"toolstash/environment": "staging"}, person="user-1") == 403
    assert {status({"toolstash/person": bad}) for bad in ("", 0, 5, [], {}, "\x85", "a\n", "x" * 257)} == {
        400
    }
    assert not upstream.requests


def test_every_message_needs_a_key_that_can_call(mcp, stack):
    for method in ("server/discover", "tools/list", "tools/call", "nothing"):
        anonymous = mcp.send(method, {"name": "read"}, key="")
        assert (anonymous.status, anonymous.headers["www-authenticate"]) == (401, "Bearer")
        assert anonymous.headers["content-type"] == "application/json"
        assert mcp.send(method, {"name": "nothing"}, key=stack.new_key(can=["approve"])).status == 403
    for body in ("{", '{"jsonrpc": "2.0", "method": "notifications/initialized"}'):
        assert stack.gateway("POST", "/mcp", body=body, key="").status == 401


@both_eras
def test_a_notification_gets_202_and_never_runs_a_tool(mcp, stack, version, upstream):
    for method in ("notifications/initialized", "tools/call"):
        body = {"jsonrpc": "2.0", "method": method, "params": {"name": "write"}}
        response = stack.gateway("POST", "/mcp", body, headers={"MCP-Protocol-Version": version})
        assert (response.status, response.text) == (202, "")
    assert not upstream.requests


def test_there_is_no_stream_to_get_and_no_session_to_delete(mcp, stack):
    for method in ("GET", "DELETE"):
        response = stack.gateway(method, "/mcp")
        assert (response.status, response.headers["allow"]) == (405, "POST")


def test_only_the_hosts_own_origin_is_let_in(mcp, upstream):
    def status(origin):
        headers = {"Host": "gateway.example", "Origin": origin}
        return mcp.send("tools/call", {"name": "write"}, headers=headers).status

    foreign = ("https://other.example", "https://gateway.example.other.example", "null", "")
    assert {status(origin) for origin in (*foreign, "https://gateway.example:8443")} == {403}
    assert not upstream.requests
    assert status("https://gateway.example") == 200


def test_malformed_messages_get_json_rpcs_own_errors(mcp, stack):
    def answer(body):
        return refusal(stack.gateway("POST", "/mcp", body=body))

    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    unreadable = ("", "{", b"\xff", '{"id": 1, "id": 2}', '{"a": NaN}', '"\\ud800"', "[" * 5000)
    changes = [{"jsonrpc": "1.0"}, {"method": 1}, {"params": [1]}]
    changes += [{"id": bad} for bad in (None, True, 1.5, {}, "x" * 2000)]
    invalid = [5, None, {}, [], [ping], *(ping | change for change in changes)]

    assert {answer(body) for body in unreadable} == {(400, -32700)}
    assert {answer(json.dumps(body)) for body in invalid} == {(400, -32600)}
    assert answer(json.dumps(ping | {"params": {"_meta": "user-1"}})) == (400, -32602)


@both_eras
def test_unknown_tools_and_methods_get_the_codes_of_their_era(mcp, version):
    for params in ({"name": "nothing"}, {"name": "inner"}, {}, {"name": "read", "arguments": [1]}):
        assert refusal(mcp.send("tools/call", params)) == (200, -32602)
    of_the_other_era = ("ping", "initialize") if version == MODERN else ("server/discover",)
    for method in ("resources/list", *of_the_other_era):
        assert refusal(mcp.send(method)) == (404 if version == MODERN else 200, -32601)


@pytest.mark.parametrize("in_meta", ["2099-01-01", None])
def test_an_unknown_version_is_told_which_are_supported(mcp, in_meta):
    response = mcp.send("tools/list", meta={VERSION: in_meta}, headers={"MCP-Protocol-Version": "2099-01-01"})

    assert refusal(response) == (400, -32022)
    assert response.json["error"]["data"]["requested"] == "2099-01-01"
    assert MODERN in response.json["error"]["data"]["supported"]


def test_a_modern_request_needs_its_meta_and_headers_that_agree_with_it(mcp, upstream):
    def answer(**options):
        return refusal(mcp.send("tools/call", {"name": "write"}, **options))

    for name in (VERSION, CAPABILITIES):
        assert answer(meta={name: None}) == (400, -32602)
    for name in ("MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"):
        for value in (None, LEGACY, "read", "=?base64?!?="):
            assert answer(headers={name: value}) == (400, -32020)
    assert not upstream.requests
    assert mcp.call("write", headers={"Mcp-Name": "=?base64?d3JpdGU=?="})["isError"] is False


def test_a_store_outage_gets_503_and_runs_nothing(mcp, stack, upstream):
    with stack.failing():
        response = mcp.send("tools/call", {"name": "write"})

    assert (refusal(response), response.headers["retry-after"]) == ((503, 503), "1")
    assert not upstream.requests


def test_a_fault_of_ours_is_an_internal_error_that_quotes_nothing(mcp, monkeypatch):
    monkeypatch.setattr(agent, "submit_call", lambda *_: {}["private words"])
    response = mcp.send("tools/call", {"name": "read"})

    assert refusal(response) == (200, -32603)
    assert "private words" not in response.text


def test_the_gateway_loads_neither_an_mcp_sdk_nor_the_builder():
    script = "import sys, toolstash.api.gateway, toolstash.api.mcp.agent; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert "toolstash.api.mcp.dispatcher" in loaded
    assert not loaded & {
        "mcp",
        "mcp_types",
        "toolstash.api.mcp.builder",
        "toolstash.services.admin.definitions",
    }


@pytest.mark.parametrize(("version", "has_id"), [("2026-07-28", False), ("2025-11-25", True)])
def test_an_unreadable_mcp_request_has_a_null_id_only_in_the_legacy_era(stack, version, has_id):
    stack.apply()
    for body in ("{", "[]", '{"id": {}}'):
        reply = stack.gateway("POST", "/mcp", body=body, headers={"MCP-Protocol-Version": version})
        assert (reply.status, "id" in reply.json, reply.json.get("id")) == (400, has_id, None)
