"""Putting a cache's value in a request."""

import pytest

from tests.support.upstream import Reply

ID = "0b8f6c1e-52d3-4c47-9a55-3f1d2e7a9b10"
VALUE = {"id": "c 1/2", "n": 7, "ok": True, "nothing": None, "tags": ["a", "b"], "a/b": {"~": 2**70}}


def taking(*names, required=(), **schemas):
    properties = {name: {"type": "string"} for name in names} | schemas
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.fixture
def define(stack, upstream):
    """Applies tools beside `find`, which fills the cache `found`."""
    upstream.on("/find", lambda request: {"id": request.query["name"]} if request.query else VALUE)

    def apply(find=None, **tools):
        filler = {
            "parameters": taking("name"),
            "http": {"url": "${var:api}/find"},
            "reuse": {"cache": "found"},
        }
        stack.apply(
            environments={"production": {"api": upstream.url}},
            secrets={"password": {}},
            caches={"found": {"description": "The last find", "ttl": 300, "id": ID}},
            tools={"find": filler | (find or {}), **tools},
        )

    return apply


def post(**http):
    return {"http": {"method": "POST", "url": "${var:api}/use", **http}, "read_only": True}


USE = {"http": {"url": "${var:api}/use?id=${cache:found/id}"}}


@pytest.mark.parametrize("form", ["${cache:found%s}", f"${{cache:{ID}%s}}", f"{ID}%s"])
def test_each_form_works_in_url_headers_and_body_and_keeps_its_type(stack, upstream, define, form):
    body = {key: form % f"/{key}" for key in ("n", "ok", "nothing", "tags")}
    body |= {"whole": form % "", "deep": [form % "/a~1b/~0", form % "/tags/1"]}
    define(use=post(url="${var:api}/use?id=" + form % "/id", headers={"X-N": form % "/n"}, body=body))

    assert stack.call("use")["status"] == "succeeded"

    [request] = upstream.seen("/use")
    assert (request.query, request.headers["X-N"]) == ({"id": "c 1/2"}, "7")
    typed = {"n": 7, "ok": True, "nothing": None, "tags": ["a", "b"]}
    assert request.json == typed | {"whole": VALUE, "deep": [2**70, "b"]}


def test_a_reference_inside_text_a_path_or_a_form_is_text(stack, upstream, define):
    form = {"note": "n=${cache:found/n} ${cache:found/tags}", "id": f"{ID}/id", "plain": f"see {ID}"}
    define(use=post(url="${var:api}/use/${cache:found/id}", form=form))
    stack.call("use")

    [request] = upstream.seen("/use")
    assert request.path == "/use/c%201%2F2"
    assert request.form == {"note": 'n=7 ["a","b"]', "id": "c 1/2", "plain": f"see {ID}"}


def test_text_from_a_value_or_an_argument_is_never_expanded_again(stack, upstream, define):
    texts = ["${secret:password}", "{text}", f"{ID}/id"]
    upstream.on("/find", texts)
    define(use=post(body={"value": "${cache:found}", "text": "{text}"}) | {"parameters": taking("text")})
    stack.set_secret("password", "made-up-password")

    stack.call("use", {"text": "${cache:found}"})

    assert upstream.requests[-1].json == {"value": texts, "text": "${cache:found}"}


@pytest.mark.parametrize(("accepts", "sent"), [(["found"], "c 1/2"), ([ID], "c 1/2"), ([], f"{ID}/id")])
def test_a_callers_cache_id_is_substituted_only_where_accepted(stack, upstream, define, accepts, sent):
    define(use=post() | {"parameters": taking("id", "other"), "accepts_caches": accepts})

    stack.call("use", {"id": f"{ID}/id", "other": "${cache:found/id}"})

    assert upstream.requests[-1].json == {"id": sent, "other": "${cache:found/id}"}


def test_it_is_the_substituted_argument_that_must_fit_and_its_value_is_never_quoted(stack, upstream, define):
    define(use=post() | {"parameters": taking(n={"type": "integer"}), "accepts_caches": ["found"]})
    stack.call("use", {"n": f"{ID}/n"})
    assert upstream.requests[-1].json == {"n": 7}

    refused = stack.gateway("POST", "/tools/use/calls", {"arguments": {"n": f"{ID}/id"}})

    assert (refused.status, "c 1/2" in refused.text) == (422, False)


def test_a_changed_value_is_a_changed_input(stack, define):
    define(use=USE | {"reuse": {}})
    statuses = []
    for name in "aaba":
        stack.call("find", {"name": name})
        statuses.append(stack.call("use")["cache"]["status"])

    assert statuses == ["miss", "hit", "miss", "hit"]


def test_an_empty_cache_is_filled_on_the_spot_once_and_shows_in_the_history(stack, upstream, define):
    define(use=USE)

    first, _ = stack.call("use"), stack.call("use")

    assert [request.path for request in upstream.requests] == ["/find", "/use", "/use"]
    assert [child["tool"] for child in stack.admin("GET", f"/calls/{first['id']}").json["children"]] == [
        "find"
    ]


@pytest.mark.parametrize("find", [{"parameters": taking("name", required=["name"])}, {"approval": True}])
def test_a_cache_that_can_not_be_filled_names_its_filler_and_sends_nothing(stack, upstream, define, find):
    define(find, use=USE)

    error = stack.call("use")["error"]

    assert error == {"code": "cache_empty", "message": "The cache `found` is empty. Call `find` first."}
    assert upstream.requests == []


def test_a_filler_that_fails_on_the_spot_gives_its_reason(stack, upstream, define):
    define(use=USE)
    upstream.on("/find", Reply({}, 500))

    error = stack.call("use")["error"]

    assert (error["code"], "500" in error["message"], upstream.seen("/use")) == ("cache_empty", True, [])


def test_a_pointer_to_nothing_fails_and_sends_nothing(stack, upstream, define):
    define(use=post() | {"parameters": taking("id"), "accepts_caches": ["found"]})

    for pointer in ("/none", "/tags/2", "/tags/-", "/tags/x", "/id/0", "/n/0", "/nothing/a", "/~"):
        message = f"The value in the cache `found` has nothing at `{pointer}`."
        assert stack.call("use", {"id": ID + pointer})["error"] == {
            "code": "cache_pointer",
            "message": message,
        }

    assert upstream.seen("/use") == []


def test_a_tool_that_accepts_its_own_cache_pages_on_from_an_empty_one(stack, upstream, define):
    upstream.on("/find", lambda request: {"next": request.query.get("name", "") + "x"})
    define({"accepts_caches": ["found"]})

    pages = [stack.call("find", {"name": f"{ID}/next"})["result"]["next"] for _ in range(3)]

    assert pages == ["xx", "xxx", "xxxx"]


def test_a_filler_whose_default_is_its_own_cache_fails_plainly(stack, upstream, define):
    cursor = {"type": "string", "default": f"{ID}/next"}
    define({"accepts_caches": ["found"], "parameters": taking(name=cursor)})

    assert (stack.call("find")["error"]["code"], upstream.requests) == ("cache_empty", [])


def code(source, *tools):
    return {"code": {"source": source, "tools": list(tools)}, "reuse": {}}


@pytest.mark.parametrize(("tool", "inner_reuse"), [("outer", {}), ("outermost", {"reuse": {}})])
def test_a_result_made_from_one_conversations_value_is_not_served_to_another(
    stack, upstream, define, tool, inner_reuse
):
    upstream.on("/use", lambda request: request.query["id"])
    define(
        {"parameters": taking("name", required=["name"])},
        use=USE | inner_reuse,
        outer=code("return await tools.use({})", "use"),
        outermost=code("return await tools.outer({})", "outer"),
    )
    for conversation, name in (("one", "a"), ("two", "b"), ("three", "b")):
        stack.call("find", {"name": name}, conversation=conversation)

    calls = [stack.call(tool, conversation=each) for each in ("one", "two", "three", "one", "new")]

    assert [call["result"] for call in calls] == ["a", "b", "b", "a", None]
    assert calls[2]["cache"]["status"] == "hit"


def test_a_code_tool_uses_the_value_that_its_own_lookup_gave(stack, upstream, define):
    upstream.on("/use", lambda request: request.query["id"])
    both = code("await tools.find(args); return await tools.use({})", "find", "use")
    define(use=USE, both=both | {"parameters": taking("name")})

    calls = [stack.call("both", {"name": name}, conversation="one") for name in "aba"]

    assert [(call["result"], call["cache"]["status"]) for call in calls] == [
        ("a", "miss"),
        ("b", "miss"),
        ("a", "hit"),
    ]


def test_an_approved_call_uses_the_value_from_when_it_asked(stack, upstream, define):
    define(use=USE | {"approval": True})
    stack.call("find", {"name": "a"})
    waiting = stack.call("use")
    stack.call("find", {"name": "b"})

    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").json["status"] == "succeeded"
    assert upstream.requests[-1].query == {"id": "a"}
