"""What an import takes for a read, and which host gets which credential."""

import pytest

from tests.support.tools import served
from tests.support.upstream import Upstream


def import_paths(stack, upstream, paths, **root):
    document = {"openapi": "3.0.3", "servers": [{"url": upstream.url}], "paths": paths, **root}
    reply = stack.admin(
        "POST", "/import", {"kind": "openapi", "as": "shop", "document": document, "reuse": 60}
    )
    assert reply.status == 200, reply.text
    return reply.json


def get(name, summary="", **more):
    value = {"name": "value", "in": "query", "schema": {"type": "string"}}
    return {"get": {"operationId": name, "summary": summary, "parameters": [value], **more}}


def test_a_get_that_changes_something_runs_each_time(stack, upstream):
    summaries = {"label": "Prints a label", "nightly": "Runs the nightly jobs."}
    names = ["setStatus", "markAsRead", "clearHistory", "saveSearch", *summaries]
    paths = {f"/{name}": get(name, summaries.get(name, "")) for name in [*names, "getPostUpdate"]}
    report = import_paths(stack, upstream, paths)

    assert report["read_only"] == ["getPostUpdate"]
    assert ", ".join(names) in report["notes"][0]
    for name in names:
        for value in ("away", "online", "away"):
            stack.call(name, {"value": value})
        assert [seen.query["value"] for seen in upstream.seen(f"/{name}")] == ["away", "online", "away"]
    assert [served(stack.call("getPostUpdate")) for _ in range(2)][1] == "hit"


def test_without_an_id_the_path_says_what_a_get_does(stack, upstream):
    paths = {path: {"get": {}} for path in ("/lights/{id}/toggle", "/print", "/lights/{id}", "/time")}
    report = import_paths(stack, upstream, paths)
    assert report["read_only"] == ["get_lights_by_id", "get_time"]
    tools = stack.admin("GET", "").json["tools"]
    assert [name for name in tools if "reuse" in tools[name]] == ["get_lights_by_id"]


def test_an_mcp_servers_hint_is_held_to_the_same_rule(stack):
    described = {"get_current_time": "", "get_note": "Get a note.", "label": "Print a label.", "set_mode": ""}
    tools = [
        {"name": name, "description": text, "annotations": {"readOnlyHint": True}}
        for name, text in described.items()
    ]
    body = {"kind": "mcp", "as": "desk", "document": tools, "url": "http://127.0.0.1:1/mcp", "reuse": 60}
    report = stack.admin("POST", "/import", body).json

    assert report["read_only"] == ["get_current_time", "get_note"]
    assert "change by themselves: get_current_time" in report["notes"][1]
    imported = stack.admin("GET", "").json["tools"]
    assert [name for name in imported if "reuse" in imported[name]] == ["get_note"]


KEY = {"type": "apiKey", "in": "query", "name": "api_key"}
BEARER, BASIC = {"type": "http", "scheme": "bearer"}, {"type": "http", "scheme": "basic"}


def asking_for(name, location):
    return {"security": [], "parameters": [{"name": name, "in": location, "required": True}]}


CREDENTIALS = {
    "a key as a parameter": ({"main": KEY}, {"security": [{"main": []}]}, asking_for("api_key", "query")),
    "a header as a parameter": (
        {"main": {"type": "apiKey", "in": "header", "name": "Authorization"}},
        {"security": [{"main": []}]},
        asking_for("Authorization", "header"),
    ),
    "a parameter on both": ({}, asking_for("api_key", "query"), asking_for("api_key", "query")),
    "the other host's scheme": (
        {"files": KEY},
        asking_for("api_key", "query"),
        {"security": [{"files": []}]},
    ),
    **{
        f"two schemes of the kind {kind}": (
            {"main": scheme, "files": scheme},
            {"security": [{"main": []}]},
            {"security": [{"files": []}]},
        )
        for kind, scheme in (("key", KEY), ("bearer", BEARER), ("basic", BASIC))
    },
}


@pytest.mark.parametrize(("schemes", "at_home", "elsewhere"), CREDENTIALS.values(), ids=CREDENTIALS)
def test_no_credential_goes_to_a_host_that_it_is_not_for(stack, upstream, schemes, at_home, elsewhere):
    with Upstream() as files:
        elsewhere = elsewhere | {"servers": [{"url": files.url}]}
        # Most operations are on the other host, which mustn't make its scheme the API's.
        paths = {"/orders": get("orders", **at_home), **{f"/{n}": get(n, **elsewhere) for n in ("a", "b")}}
        report = import_paths(stack, upstream, paths, components={"securitySchemes": schemes})
        for secret in report["unset_secrets"]:
            stack.set_secret(secret, f"value-of-{secret}")
        assert [stack.call(name)["status"] for name in ("orders", "a", "b")] == ["succeeded"] * 3

    at_the_api, at_files = (
        {seen.query.get("api_key") or seen.headers["Authorization"] for seen in host.requests}
        for host in (upstream, files)
    )
    assert (len(at_the_api), len(at_files)) == (1, 1)
    assert None not in at_the_api | at_files
    assert at_the_api != at_files
