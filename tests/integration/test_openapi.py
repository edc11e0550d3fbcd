"""What the OpenAPI documents call required is what the handlers insist on."""

import pytest


@pytest.fixture
def operations(stack, upstream):
    # Twice, so that there is a version to go back to.
    for description in ("first", "second"):
        stack.apply(
            description=description, secrets={"get": {}}, tools={"get": {"http": {"url": upstream.url}}}
        )
    names = {"agent": stack.agent, "name": "get", "tool": "get", "key": "0" * 12, "call": "0" * 28}
    names |= {"version": 1, "id": "0" * 28, "upstream": "get"}
    return [
        (method.upper(), path.format(**names), operation)
        for api in ("/v1", "/admin/v1")
        for path, methods in stack.request("GET", f"{api}/openapi.json").json["paths"].items()
        for method, operation in methods.items()
    ]


def test_a_body_is_required_where_a_request_without_one_is_refused(stack, operations):
    with_body = [each for each in operations if "requestBody" in each[2]]
    documented = {path: operation["requestBody"]["required"] for _, path, operation in with_body}

    statuses = {path: stack.request(method, path).status for method, path, _ in with_body}
    # A decision or a read with no body gets as far as looking for its call.
    decisions = [path for path in statuses if path.endswith(("/approve", "/deny", "/read"))]
    assert [(documented.pop(path), statuses.pop(path)) for path in decisions] == [(False, 404)] * 3

    assert documented == {path: status >= 400 for path, status in statuses.items()}
    assert set(documented.values()) == {True, False}


def test_only_the_context_routes_require_a_header(stack, operations):
    required = [
        (method, path.rpartition("/")[2], parameter["name"], stack.request(method, path).status)
        for method, path, operation in operations
        for parameter in operation["parameters"]
        if parameter["in"] == "header" and parameter["required"]
    ]

    assert required == [(method, "context", "Toolstash-Conversation", 400) for method in ("GET", "DELETE")]
