import pytest


@pytest.fixture(autouse=True)
def definition(stack, upstream):
    get = {"http": {"url": upstream.url}, "reuse": {}}
    defined = {
        "environments": {"production": {}, "staging": {}},
        "tools": {"get": get, "own": {**get, "internal": True}},
    }
    stack.apply(**defined)
    return defined


def call(stack, tool="get", **options):
    return stack.gateway("POST", f"/tools/{tool}/calls", **options)


def test_a_revoked_key_is_refused_at_once_by_an_instance_that_knows_it(stack):
    made = stack.admin("POST", "/keys").json
    assert [call(stack, key=made["key"]).status for _ in range(2)] == [200, 200]
    assert stack.admin("DELETE", f"/keys/{made['id']}").status == 204
    assert call(stack, key=made["key"]).status == 401


@pytest.mark.parametrize("request_", [{"tool": "nothing"}, {"body": "{"}, {"person": "other"}])
def test_a_revoked_key_learns_nothing_from_other_errors(stack, request_):
    made = stack.admin("POST", "/keys").json
    call(stack, key=made["key"])
    stack.admin("DELETE", f"/keys/{made['id']}")
    assert call(stack, key=made["key"], **request_).status == 401


def test_a_key_is_shown_once_and_stored_hashed(stack):
    key = stack.new_key(name="shop front")
    secret = key.rpartition("_")[2]
    listed = stack.admin("GET", "/keys")
    assert [each["name"] for each in listed.json["items"]] == ["shop front"]
    assert secret not in listed.text
    assert secret not in repr(stack.raw_items())


def test_bad_keys_get_401_and_run_nothing(stack, upstream):
    key = stack.new_key()
    call(stack, key=key)
    wrong_secret = key[:-1] + ("0" if key[-1] != "0" else "1")
    for bad in ["", "nonsense", "é" * 5000, wrong_secret, key + "0"]:
        response = call(stack, key=bad)
        assert (response.status, response.headers["content-type"]) == (401, "application/problem+json")
        assert stack.admin("GET", "", key=bad).status == 401
    assert len(upstream.requests) == 1


def test_an_agent_key_opens_neither_another_agent_nor_the_admin_api(stack):
    key = stack.new_key(can=["call", "invalidate", "secrets", "approve"])
    assert stack.request("POST", "/v1/agents/other/tools/get/calls", key=key).status == 403
    routes = stack.request("GET", "/admin/v1/openapi.json").json["paths"]
    opened = ("/secrets/{name}", "/approve", "/deny")
    for path, operations in routes.items():
        target = path.format(agent=stack.agent, name="get", key="0" * 12, call="0" * 28, version=1, id="0")
        for method in () if path.endswith(opened) else operations:
            assert stack.request(method.upper(), target, {}, key=key).status == 403, (method, path)


def test_a_key_that_serves_anyone_must_be_told_whom(stack):
    key = stack.new_key(account="*", person="*")
    assert call(stack, key=key).status == 400
    assert "Toolstash-Person" in call(stack, key=key, account="acme").json["detail"]
    assert call(stack, key=key, account="acme", person="user-1").status == 200
    assert stack.gateway("GET", "/tools", key=key).status == 200


@pytest.mark.parametrize("scope", [{"account": "other"}, {"person": "user-2"}, {"environment": "staging"}])
def test_a_header_cannot_contradict_a_fixed_value(stack, scope):
    key = stack.new_key(account="acme", person="user-1")
    assert call(stack, key=key, **scope).status == 403
    assert call(stack, key=key, account="acme", person="user-1", environment="production").status == 200


def test_a_key_does_only_what_it_can(stack):
    caller, webhook = stack.new_key(), stack.new_key(can=["invalidate"])
    assert stack.gateway("POST", "/invalidate", key=caller).status == 403
    assert stack.gateway("POST", "/invalidate", key=webhook).status == 200
    assert call(stack, key=webhook).status == 403
    assert stack.gateway("GET", "/tools", key=webhook).status == 403
    assert stack.gateway("GET", "/context", key=webhook, conversation="c").status == 403


def test_an_internal_tool_is_unlisted_and_not_found_for_agents(stack):
    key = stack.new_key()
    assert [tool["name"] for tool in stack.gateway("GET", "/tools", key=key).json["items"]] == ["get"]
    assert call(stack, "own", key=key).status == 404
    by_admin = call(stack, "own").json
    assert by_admin["status"] == "succeeded"
    assert stack.gateway("GET", f"/calls/{by_admin['id']}", key=key).status == 404


def test_keys_do_not_come_back_with_their_environment(stack, definition):
    key = stack.new_key(environment="staging")
    assert call(stack, key=key).status == 200
    with stack.failing(lambda request: request.operation == "Query"):
        stack.apply(tools=definition["tools"])
    assert call(stack, key=key).status == 401
    stack.apply(**definition)
    assert call(stack, key=key).status == 401


def test_admin_keys_are_made_listed_and_revoked(stack):
    made = stack.request("POST", "/admin/v1/keys", {"name": "pipeline"}).json
    assert made["id"] in [
        key["id"] for key in stack.request("GET", "/admin/v1/keys", key=made["key"]).json["items"]
    ]
    assert stack.request("DELETE", f"/admin/v1/keys/{made['id']}").status == 204
    assert stack.request("GET", "/admin/v1/agents", key=made["key"]).status == 401
    assert stack.request("DELETE", f"/admin/v1/keys/{made['id']}").status == 404


@pytest.mark.parametrize("grant", [{"environment": "qa"}, {"can": ["admin"]}, {"person": ""}, {"persn": "a"}])
def test_a_key_with_a_bad_grant_is_not_made(stack, grant):
    response = stack.admin("POST", "/keys", grant)
    assert (response.status, response.json["errors"][0]["path"][0]) == (422, next(iter(grant)))
    assert stack.admin("GET", "/keys").json["items"] == []
