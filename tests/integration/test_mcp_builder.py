"""The builder's MCP endpoint."""

import json

import jsonschema_rs
import pytest
from mcp_types.methods import validate_server_result

from tests.support.tools import read, write
from tests.support.upstream import Reply


class Builder:
    def __init__(self, stack):
        self._stack = stack

    def send(self, method, params=None, **options):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._stack.request("POST", "/admin/v1/mcp", body, **options)

    def result(self, name, /, **arguments):
        given = arguments if name == "list_agents" else {"agent": self._stack.agent, **arguments}
        return self.send("tools/call", {"name": name, "arguments": given}).json["result"]

    def __call__(self, name, /, **arguments):
        result = self.result(name, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    def error(self, name, /, **arguments):
        result = self.result(name, **arguments)
        assert result["isError"], result
        return result["content"][0]["text"]


@pytest.fixture
def tool(upstream):
    return {
        "description": "Look up.",
        "http": {"url": f"{upstream.url}/read", "headers": {"A": "1", "B": "2"}},
        "reads": [],
        "tests": [{"name": "good", "expect": "run"}, {"name": "bad", "expect": "nothing"}],
    }


@pytest.fixture
def builder(stack, tool):
    stack.apply(tools={"read": tool}, secrets={"shop_key": {}})
    return Builder(stack)


def stored(stack):
    return stack.admin("GET", "/tools/read").json


def test_no_tool_is_for_secrets_credential_values_keys_or_approvals(builder):
    listed = builder.send("tools/list").json["result"]
    validate_server_result("tools/list", "2025-11-25", listed)

    def names(read_only):
        return " ".join(
            each["name"] for each in listed["tools"] if each["annotations"]["readOnlyHint"] is read_only
        )

    assert (
        names(True)
        == "list_agents describe_agent get_tool list_versions list_calls get_call backtest advise "
        "preview_prefetch"
    )
    assert (
        names(False)
        == "create_tool edit_tool import_tools set_reuse create_cache edit_cache rollback clear invalidate "
        "try_tool run_tests"
    )
    assert all(len(each["description"]) > 40 for each in listed["tools"])


def test_create_tool_publishes_the_definitions_schema_and_its_example_works(builder, stack):
    listed = {each["name"]: each for each in builder.send("tools/list").json["result"]["tools"]}
    schema = jsonschema_rs.validator_for(listed["create_tool"]["inputSchema"], offline=True)
    example = json.loads(listed["create_tool"]["description"].partition("Example:")[2])

    assert schema.is_valid({"agent": stack.agent, "tool": "new", "definition": example})
    assert not schema.is_valid({"agent": stack.agent, "tool": "new", "definition": {"htp": {}}})
    assert builder("create_tool", tool="new", definition=example)["definition"] == example


def test_only_an_admin_key_is_let_in(builder, stack):
    agent_key = stack.new_key(can=["call", "secrets", "approve"])
    call = {"name": "get_tool", "arguments": {"agent": stack.agent, "tool": "read"}}

    for method in ("initialize", "tools/list", "tools/call"):
        assert builder.send(method, call, key=agent_key).status == 403
        assert builder.send(method, call, key="").status == 401
    assert builder.send("tools/call", call, headers={"Origin": "https://other.example"}).status == 403
    assert builder.send("tools/call", {"name": "set_secret"}).json["error"]["code"] == -32602


def test_an_agent_is_described_with_its_secrets_names_only(builder, stack):
    stack.set_secret("shop_key", "planted-value")
    described = builder("describe_agent")

    assert stack.agent in [each["name"] for each in builder("list_agents")["agents"]]
    assert [(each["name"], each["effective_ttl"]) for each in described["tools"]] == [("read", None)]
    assert described["secret_names"] == ["shop_key"]
    assert "planted-value" not in json.dumps(described)


def test_an_edit_changes_what_it_names_and_keeps_the_rest(builder, stack, tool):
    builder("edit_tool", tool="read", changes={"http": {"headers": {"A": None, "C": "3"}}, "cost": 1})

    assert stored(stack) == tool | {"http": tool["http"] | {"headers": {"B": "2", "C": "3"}}, "cost": 1}


def test_an_edit_is_made_on_top_of_one_that_gets_in_first(builder, stack, tool):
    rival = [tool | {"description": "Edited elsewhere."}]

    def interceptor(request, send):
        if rival and request.operation in ("PutItem", "UpdateItem") and request.touches("def#"):
            assert stack.start(stack.admin, "PUT", "/tools/read", rival.pop()).result().status == 200
        return send()

    with stack.intercepting(interceptor):
        builder("edit_tool", tool="read", changes={"cost": 1})

    assert stored(stack) == tool | {"description": "Edited elsewhere.", "cost": 1}


def test_an_edit_with_an_old_etag_is_refused(builder, stack):
    etag = builder("get_tool", tool="read")["etag"]
    builder("edit_tool", tool="read", changes={"cost": 1}, etag=etag)

    assert "Read it again" in builder.error("edit_tool", tool="read", changes={"cost": 2}, etag=etag)
    assert stored(stack)["cost"] == 1


def test_mistakes_are_explained_and_change_nothing(builder, stack, tool):
    before = stack.admin("GET", "").json

    assert "exists already" in builder.error("create_tool", tool="read", definition=tool | {"cost": 1})
    assert "tools.new" in builder.error("create_tool", tool="new", definition="text")
    assert "reuse" in builder.error("edit_tool", tool="read", changes={"reuze": {}})
    assert "none called 'new'" in builder.error("edit_tool", tool="new", changes=tool)
    assert "description" in builder.error("create_cache", cache="c", definition={"ttl": 5})
    assert "ttl" in builder.error("set_reuse", tool="read", enabled=True, ttl=0)
    assert "enabled: is required" in builder.error("set_reuse", tool="read")
    assert "either" in builder.error("clear")
    assert "no agent" in builder.error("describe_agent", agent="nobody")
    assert "no environment" in builder.error("try_tool", tool="read", environment="staging")
    assert stack.admin("GET", "").json == before


def test_a_tool_that_is_a_write_only_by_default_comes_with_a_warning(builder, upstream):
    builder("edit_tool", tool="read", changes={"reuse": {}, "reads": None})
    made = builder("create_tool", tool="search", definition={"http": {"method": "POST", "url": upstream.url}})

    assert "read_only" in made["warnings"][0]


def test_reuse_moves_between_a_ttl_and_a_cache_and_keeps_its_other_settings(builder):
    def reuse(**settings):
        return builder("set_reuse", tool="read", **{"enabled": True, **settings})["definition"].get("reuse")

    builder("create_cache", cache="orders", definition={"description": "Orders"})

    assert reuse() == {}
    assert reuse(ttl=30, share="account") == reuse() == {"ttl": 30, "share": "account"}
    assert reuse(cache="orders") == {"cache": "orders", "share": "account"}
    assert reuse(ttl=5) == {"ttl": 5, "share": "account"}
    assert reuse(enabled=False) is None


def test_a_cache_keeps_its_id_through_an_edit_and_can_be_cleared(builder):
    made = builder("create_cache", cache="orders", definition={"description": "Orders"})["definition"]
    builder("set_reuse", tool="read", enabled=True, cache="orders")
    etag = builder("describe_agent")["caches"][0]["etag"]
    edited = builder("edit_cache", cache="orders", changes={"ttl": 300}, etag=etag)["definition"]
    builder("try_tool", tool="read")
    builder("clear", cache="orders")

    assert edited == made | {"ttl": 300}
    assert builder("try_tool", tool="read")["cache"]["reason"] == "cleared"


def test_tries_and_tests_share_the_live_cache_and_are_in_the_history(builder, stack):
    builder("set_reuse", tool="read", enabled=True)
    tried = builder("try_tool", tool="read", person="user-1")
    tests = builder("run_tests", tool="read", person="user-1")["tests"]

    assert [(each["name"], each["passed"]) for each in tests] == [("good", True), ("bad", False)]
    assert stack.call("read", person="user-1")["cache"]["status"] == "hit"
    page = builder("list_calls", person="user-1", limit=3)
    rest = builder("list_calls", cursor=page["cursor"])
    assert [each["source"] for each in page["items"] + rest["items"]] == ["live", "test", "test", "try"]
    assert builder("get_call", id=tried["id"])["result"] == {"run": 1}


def test_trying_shows_neither_a_credential_nor_a_files_bytes(builder, upstream):
    upstream.on("/read", Reply(b"\x89", headers={"Content-Type": "image/png"}))
    assert builder("try_tool", tool="read")["result"] == {"file": {"media_type": "image/png", "name": None}}

    upstream.on("/read", {"access_token": "planted-token"})
    builder("create_cache", cache="token", definition={"description": "Token", "credential": True})
    builder("set_reuse", tool="read", enabled=True, cache="token")
    tried = builder("try_tool", tool="read")

    assert tried["status"] == "succeeded"
    assert "planted-token" not in json.dumps([tried, builder("get_call", id=tried["id"])])


def test_an_edit_can_be_tested_first_and_rolled_back_afterwards(builder, stack, upstream, tool):
    changes = {"http": {"url": f"{upstream.url}/new"}}
    tests = builder("run_tests", tool="read", changes=changes)["tests"]
    assert ([each["passed"] for each in tests], len(upstream.seen("/new")), stored(stack)) == (
        [True, False],
        2,
        tool,
    )

    builder("edit_tool", tool="read", changes=changes)
    assert [each["version"] for each in builder("list_versions")["versions"]] == [2, 1]
    assert (builder("rollback", version=1), stored(stack)) == ({"restored": 1}, tool)


def test_a_reported_change_makes_a_result_miss(builder, stack):
    builder("edit_tool", tool="read", changes={"reuse": {}, "reads": ["order:1"]})
    stack.call("read")
    assert "no environment" in builder.error("invalidate", environment="qa")
    builder("invalidate", environment="production", records=["order:1"])
    assert stack.call("read")["cache"]["reason"] == "invalidated"


def test_an_assistant_can_backtest_its_records_before_it_edits(builder, stack, upstream):
    upstream.on("/", lambda _: len(upstream.seen("/write")))
    stack.apply(tools={"get": {"http": {"url": upstream.url}}, "put": write(upstream)})
    for name in ("get", "get", "put", "get"):
        stack.call(name)

    def tried(record):
        tools = {"get": {"reuse": {"ttl": 60}, "reads": ["orders"]}, "put": {"writes": [record]}}
        total = builder("backtest", changes={"tools": tools})["total"]
        return total["hits"], total["wrong"]

    assert [tried("orders"), tried("order")] == [(1, 0), (2, 1)]
    assert "reuse" not in stack.admin("GET", "/tools/get").json
    assert "Too little history" in builder("advise")["notes"][0]["message"]


def test_an_assistant_can_try_a_prefetch_rule_before_it_edits(builder, stack, upstream):
    upstream.on("/list", [{"id": 7}, {"id": 8}])
    stack.apply(tools={"list": {"http": {"url": f"{upstream.url}/list"}}, "read": read(upstream)})
    rule = {"tool": "read", "arguments": "result[].{id: id}"}
    assert "Call it first" in builder.error("preview_prefetch", tool="list", rule=rule)
    stack.call("list")
    planned = builder("preview_prefetch", tool="list", rule=rule)["items"]
    assert ([each["arguments"] for each in planned], upstream.seen("/read")) == ([{"id": 7}, {"id": 8}], [])
