import secrets
import uuid

import pytest

from tests.support.stack import together

CACHE = {"description": "Latest lookup", "ttl": 60}


@pytest.fixture
def get(upstream):
    return {"http": {"url": upstream.url}, "reuse": {}}


def test_a_definition_reads_back_as_given_with_cache_ids_and_applies_again_unchanged(stack, get):
    stack.apply(caches={"latest": CACHE}, tools={"get": get})
    read = stack.admin("GET", "")
    cache_id = str(uuid.UUID(read.json["caches"]["latest"]["id"]))
    assert read.json == {
        "agent": stack.agent,
        "caches": {"latest": {**CACHE, "id": cache_id}},
        "tools": {"get": get},
    }
    with stack.counting() as requests:
        assert stack.admin("PUT", "", read.json).headers["etag"] == read.headers["etag"]
    assert {request.operation for request in requests} == {"BatchGetItem"}


def test_a_caches_id_never_changes(stack):
    first = stack.apply(caches={"latest": CACHE})["caches"]["latest"]["id"]
    assert stack.admin("PUT", "/caches/latest", {**CACHE, "ttl": 5}).json["id"] == first
    refused = stack.admin("PUT", "/caches/latest", {**CACHE, "id": str(uuid.uuid4())})
    assert (refused.status, refused.json["errors"][0]["place"]) == (422, "caches.latest.id")


@pytest.mark.parametrize("path", ["", "/tools/get"])
def test_an_edit_on_an_old_etag_is_refused(stack, get, path):
    stack.apply(tools={"get": get})
    read = stack.admin("GET", path)
    condition = {"If-Match": read.headers["etag"]}
    stack.admin("POST", "/tools/get/clear")
    assert stack.admin("PUT", path, {**read.json, "description": "First"}, headers=condition).status == 200
    assert stack.admin("PUT", path, {**read.json, "description": "Second"}, headers=condition).status == 412
    assert stack.admin("DELETE", path, headers=condition).status == 412
    assert stack.admin("PUT", path, read.json, headers={"If-None-Match": "*"}).status == 412
    assert stack.admin("GET", path).json["description"] == "First"


def test_edits_at_once_are_all_kept(stack, get):
    stack.apply()
    assert together(8, lambda number: stack.admin("PUT", f"/tools/t{number}", get).status) == [200] * 8
    assert len(stack.admin("GET", "/tools").json["items"]) == 8


def test_of_edits_at_once_on_one_etag_one_wins(stack):
    stack.apply()
    condition = {"If-Match": stack.admin("GET", "").headers["etag"]}
    statuses = together(
        6, lambda n: stack.admin("PUT", "", {"description": str(n)}, headers=condition).status
    )
    assert sorted(statuses) == [200] + [412] * 5


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"reuse": {"ttl": 0}}, "tools.get.reuse.ttl"),
        ({"resue": {}}, "tools.get.resue"),
        ({"reuse": {"cache": "nothing"}}, "tools.get.reuse.cache"),
        ({"http": None, "code": {"source": "return (;"}}, "tools.get.code.source"),
    ],
)
def test_a_bad_definition_names_its_place_and_changes_nothing(stack, get, change, place):
    before = stack.apply(tools={"get": get})
    for path, body in [("/tools/get", get | change), ("", {"tools": {"get": get | change, "new": get}})]:
        response = stack.admin("PUT", path, body)
        assert (response.status, response.json["errors"][0]["place"]) == (422, place)
    assert stack.admin("GET", "").json == before


@pytest.mark.parametrize(
    ("body", "status"), [("", 400), ("[]", 422), ("null", 422), ('{"agent": "other"}', 422)]
)
def test_a_body_that_is_no_definition_of_this_agent_changes_nothing(stack, get, body, status):
    before = stack.apply(tools={"get": get})
    assert stack.admin("PUT", "", body=body).status == status
    assert stack.admin("GET", "").json == before


def test_what_is_in_use_cannot_be_deleted(stack, get, upstream):
    cache_id = str(uuid.uuid4())
    stack.apply(
        caches={"latest": {**CACHE, "id": cache_id}},
        tools={
            "get": {**get, "reuse": {"cache": "latest"}},
            "use": {"http": {"url": upstream.url, "headers": {"X-Latest": cache_id}}},
            "script": {"code": {"source": "return 1", "tools": ["use"]}},
        },
    )
    in_use = ["/caches/latest", "/tools/get", "/tools/use"]
    assert [stack.admin("DELETE", path).status for path in in_use] == [409] * 3
    assert [stack.admin("DELETE", path).status for path in ["/tools/script", *reversed(in_use)]] == [204] * 4
    assert stack.admin("DELETE", "/tools/get").status == 404


def test_an_agent_made_again_inherits_nothing(stack, get):
    definition = {"secrets": {"token": {}}, "tools": {"get": get}}
    stack.apply(**definition)
    key = stack.new_key()
    stack.set_secret("token", "a secret value")
    stack.call("get", key=key, conversation="c")
    assert stack.admin("DELETE", "").status == 204
    assert stack.admin("GET", "").status == 404
    assert stack.agent not in [
        agent["name"] for agent in stack.request("GET", "/admin/v1/agents").json["items"]
    ]

    stack.apply(**definition)

    assert stack.gateway("POST", "/tools/get/calls", key=key).status == 401
    assert stack.admin("GET", "/secrets").json["items"][0]["set"] == []
    assert stack.admin("GET", "/calls").json["items"] == stack.admin("GET", "/stats").json["items"] == []
    assert stack.gateway("GET", "/context", conversation="c").json["entries"] == []
    assert stack.call("get")["cache"]["reason"] == "cold"


def test_a_definition_too_large_for_an_item_works_on_a_new_instance(stack, get):
    stack.apply(
        tools={f"t{number}": {**get, "description": secrets.token_hex(1000)} for number in range(500)}
    )
    stack.restart()
    assert stack.call("t499")["status"] == "succeeded"
    assert stack.admin("PUT", "/tools/one_more", get).status == 422


def test_a_check_warns_and_names_what_an_edit_would_drop_but_changes_nothing(stack, get, upstream):
    before = stack.apply(tools={"get": get, "same": get})
    post = {"http": {"method": "POST", "url": upstream.url}}
    checked = stack.admin(
        "POST", "/check", {"tools": {"get": get | {"select": "run"}, "same": get, "post": post}}
    ).json
    assert checked["edited"] == ["get"]
    assert [warning["path"][:2] for warning in checked["warnings"]] == [["tools", "post"]]
    assert stack.admin("GET", "").json == before


def test_tests_and_try_it_share_the_cache_of_live_calls(stack, get):
    tests = [{"name": "runs", "expect": "run == `1`"}, {"name": "wrong", "expect": "run == `2`"}]
    stack.apply(tools={"get": {**get, "tests": tests}})
    items = stack.admin("POST", "/tools/get/test?person=user-1").json["items"]
    assert [(each["name"], each["passed"], each["call"]["cache"]["status"]) for each in items] == [
        ("runs", True, "miss"),
        ("wrong", False, "hit"),
    ]
    assert (
        stack.gateway("POST", "/tools/get/calls", {"source": "try"}, person="user-1").json["cache"]["status"]
        == "hit"
    )
    assert stack.call("get", person="user-1")["cache"]["status"] == "hit"
    assert [call["source"] for call in stack.admin("GET", "/calls").json["items"]] == [
        "live",
        "try",
        "test",
        "test",
    ]


@pytest.mark.parametrize("timeout", [10, 60])
def test_a_test_can_check_hidden_output_without_showing_it(stack, get, timeout):
    tests = [{"name": "runs", "expect": "run"}]
    stack.apply(tools={"get": {**get, "hide_output": True, "timeout": timeout, "tests": tests}})
    [item] = stack.admin("POST", "/tools/get/test").json["items"]
    assert (item["passed"], item["call"]["result"]) == (True, None)
