import json

import pytest

MEBIBYTE = 1024 * 1024


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    parameters = {"type": "object", "properties": {"n": {"type": "integer"}, "a": {}}}
    http = {"method": "POST", "url": upstream.url}
    stack.apply(tools={"post": {"parameters": parameters, "http": http}, "bare": {"http": http}})


def nested(levels):
    return '{"arguments": ' + '{"a": ' * levels + "1" + "}" * levels + "}"


BAD_BODIES = {
    "broken": ('{"arguments": {', 400, "not valid JSON"),
    "not text": (b"\xff\xfe\xfd", 400, "not valid JSON"),
    "NaN": ('{"arguments": {"a": NaN}}', 400, "NaN"),
    "infinite": ('{"arguments": {"a": 1e999999999}}', 400, "out of range"),
    "endless digits": ('{"arguments": {"a": ' + "9" * 100_000 + "}}", 400, "digits"),
    "lone surrogate": ('{"arguments": {"a": "\\ud800"}}', 400, "surrogate"),
    "lone surrogate in a repeated key": ('{"\\ud800": 1, "\\ud800": 2}', 400, "duplicate key"),
    "duplicate key": ('{"arguments": {"n": 1, "n": 2}}', 400, "duplicate key 'n'"),
    "one level too deep": (nested(65), 400, "64 levels"),
    "far too deep": ("[" * 1_000_000, 400, "nested too deeply"),
    "too large": (json.dumps({"arguments": {"a": "a" * MEBIBYTE}}), 413, "1 MB"),
    "not an object": ("[]", 422, "object"),
    "arguments not an object": ('{"arguments": []}', 422, "arguments"),
    "arguments outside their field": ('{"n": 1}', 422, "n: is not a known field"),
    "wrong type": ('{"arguments": {"n": "one"}}', 422, "arguments.n"),
    "refresh as text": ('{"refresh": "false"}', 422, "refresh"),
    "_refresh as text": ('{"arguments": {"_refresh": "no"}}', 422, "arguments._refresh"),
    "negative max_age": ('{"max_age": -1}', 422, "max_age"),
    "max_age beyond a float": ('{"max_age": 1' + "0" * 400 + "}", 422, "max_age"),
    "unknown source": ('{"source": "other"}', 422, "source"),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_a_bad_body_gets_a_problem_that_names_the_cause_and_changes_nothing(stack, upstream, case):
    body, status, cause = BAD_BODIES[case]
    with stack.counting() as requests:
        response = stack.gateway("POST", "/tools/post/calls", body=body)
    assert (response.status, response.json["status"]) == (status, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert cause in response.json["detail"]
    assert len(response.text) < 2_000
    assert {request.operation for request in requests} == {"BatchGetItem"}
    assert upstream.requests == []


@pytest.mark.parametrize(
    "body", [None, "", "{}", "\ufeff{}", '{"arguments": null}', "{}".encode("utf-16"), nested(64)]
)
def test_a_body_as_clients_really_send_it_works(stack, body):
    assert stack.gateway("POST", "/tools/post/calls", body=body).json["status"] == "succeeded"


def test_a_tool_without_parameters_takes_no_arguments(stack):
    assert stack.gateway("POST", "/tools/bare/calls", {"arguments": {"admin": True}}).status == 422


@pytest.mark.parametrize("name", ["account", "person", "conversation"])
@pytest.mark.parametrize("value", ["", "p" * 257, "é", "a\tb", "a\n"])
def test_a_malformed_scope_header_gets_400(stack, name, value):
    assert stack.gateway("POST", "/tools/post/calls", **{name: value}).status == 400


@pytest.mark.parametrize(
    "query", ["/calls?limit=0", "/calls?cursor=x", "/calls?status=x", "/calls?tol=a", "/stats?hours=x"]
)
def test_a_bad_query_gets_400(stack, query):
    assert stack.admin("GET", query).status == 400


@pytest.mark.parametrize("name", ["nothing", "é" * 3000, "a b", "a\x00b", "..", "a/b"])
def test_what_does_not_exist_gets_404(stack, name):
    assert stack.request("POST", f"/v1/agents/{name}/tools/post/calls").status == 404
    assert stack.gateway("POST", f"/tools/{name}/calls").status == 404
    assert stack.gateway("GET", f"/calls/{name}").status == 404
    for path in [f"/tools/{name}", f"/calls/{name}", f"/caches/{name}/value"]:
        assert stack.admin("GET", path).status == 404
    assert stack.request("GET", f"/console/../{name}").status == 404


def test_a_wrong_method_is_told_the_right_one(stack):
    response = stack.gateway("GET", "/tools/post/calls")
    assert (response.status, response.headers["allow"]) == (405, "POST")
