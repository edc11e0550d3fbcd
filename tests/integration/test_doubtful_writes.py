"""Tools that look like reads and may be writes: no setting, and no advice, makes a hit skip one."""

import pytest

from tests.support.tools import served, write

SHADOW = {"mode": "shadow"}
MUTATIONS = {
    "in JSON": {"method": "POST", "body": {"query": "mutation { like }"}},
    "named, with variables": {"method": "POST", "body": {"query": "mutation L($id: ID = {a: 1}) { like }"}},
    "after a comment and a fragment": {
        "method": "POST",
        "body": {"query": "# Likes it {\nfragment F on Post { id }\nmutation { like { ...F } }"},
    },
    "in a batch": {"method": "POST", "body": [{"query": "{ me }"}, {"query": "mutation \\{like}"}]},
    "as text": {"method": "POST", "text": "mutation { like }"},
    "in JSON that is written out": {"method": "POST", "text": '{"query": "\\nmutation { like }"}'},
    "in a form": {"method": "POST", "form": {"query": "mutation { like }"}},
    "by GET": {"query": {"query": "mutation { like }"}},
    "in the URL": {"url": "http://127.0.0.1:1/graphql?query=mutation%20%7B%20like%20%7D"},
}


def get(upstream, path="/", **settings):
    return {"http": {"url": upstream.url + path}, **settings}


def graphql(upstream, request, **settings):
    return {"http": {"url": upstream.url, **request}, **settings}


def refusal(stack, **definition):
    reply = stack.admin("PUT", "", definition)
    assert reply.status == 422, reply.text
    return reply.text


def advice(stack):
    reply = stack.admin("POST", "/advice", {})
    assert reply.status == 200, reply.text
    return reply.json


@pytest.fixture
def store_unchecked(stack, monkeypatch):
    """Applies a definition as an earlier release did, which lacked some of today's checks."""

    def apply(**definition):
        with monkeypatch.context() as patch:
            patch.setattr("toolstash.definitions.checks.check_tools", lambda agent: ())
            stack.apply(**definition)
        stack.restart()

    return apply


def test_shadow_is_refused_on_a_write_unless_it_is_said_to_be_a_read(stack, upstream):
    assert "read_only: true" in refusal(stack, tools={"sql": write(upstream, reuse=SHADOW)})
    stack.apply(
        tools={"sql": write(upstream, reuse=SHADOW, read_only=True), "get": get(upstream, reuse=SHADOW)}
    )
    assert [served(stack.call(tool)) for tool in ("sql", "get")] == ["shadow", "shadow"]


def test_a_stored_tool_that_has_only_shadow_is_a_write(stack, upstream, store_unchecked):
    upstream.on("/write", [])
    store_unchecked(tools={"sql": write(upstream, reuse=SHADOW), "tables": get(upstream, reuse={})})

    assert [stack.call(tool)["cache"]["status"] for tool in ("tables", "sql", "tables")] == [
        "miss",
        "bypass",
        "miss",
    ]
    for _ in range(4):
        stack.call("sql", {"id": "INSERT INTO notes VALUES (1)"})
    assert "sql" not in [proposal["tool"] for proposal in advice(stack)["proposals"]]


@pytest.mark.parametrize("request_", MUTATIONS.values(), ids=MUTATIONS)
def test_reuse_on_a_mutation_is_refused(stack, upstream, request_):
    for settings in ({"reuse": {}}, {"reuse": SHADOW, "read_only": True}):
        assert "GraphQL mutation" in refusal(stack, tools={"it": graphql(upstream, request_, **settings)})


@pytest.mark.parametrize(
    "query",
    [
        '{ find(text: "} mutation { x") }',
        "query mutation { mutation { id } }",
        "mutation (KRAS)",
        "mutation rates",
    ],
)
def test_the_word_alone_makes_no_mutation(stack, upstream, query):
    stack.apply(tools={"it": graphql(upstream, {"method": "POST", "body": {"query": query}}, reuse={})})
    assert [stack.call("it")["cache"]["status"] for _ in range(2)] == ["miss", "hit"]


def test_a_mutation_may_fill_a_credential(stack, upstream):
    upstream.on("/", {"token": "a-token-for-the-shop"})
    tools = {
        "login": graphql(upstream, MUTATIONS["in JSON"], reuse={"cache": "token"}),
        "me": graphql(upstream, {"headers": {"Authorization": "Bearer ${cache:token/token}"}}),
    }
    stack.apply(caches={"token": {"description": "A token.", "credential": True}}, tools=tools)
    for _ in range(2):
        stack.call("me")
    assert [seen.method for seen in upstream.requests] == ["POST", "GET", "GET"]


@pytest.mark.parametrize("settings", [{"reuse": {}}, {"reuse": {}, "read_only": True}])
def test_a_stored_mutation_with_reuse_runs_each_time_and_drops_results(
    stack, upstream, store_unchecked, settings
):
    tools = {"like": graphql(upstream, MUTATIONS["in JSON"], **settings), "likes": get(upstream, reuse={})}
    store_unchecked(tools=tools)

    calls = [stack.call(tool) for tool in ("likes", "like", "like", "likes")]

    assert [call["result"]["run"] for call in calls] == [1, 2, 3, 4]


def test_a_stored_mutation_still_fills_its_cache(stack, upstream, store_unchecked):
    tools = {
        "new_cart": graphql(upstream, MUTATIONS["in JSON"], reuse={"cache": "cart"}),
        "cart": get(upstream, "/carts/${cache:cart/run}"),
    }
    store_unchecked(caches={"cart": {"description": "The cart."}}, tools=tools)
    for tool in ("new_cart", "new_cart", "cart"):
        stack.call(tool)
    assert [seen.path for seen in upstream.requests] == ["/", "/", "/carts/2"]


def test_the_check_warns_of_a_read_by_default_whose_words_say_that_it_writes(stack, upstream):
    tools = {
        "setStatus": get(upstream, reuse={}),
        "label": get(upstream, description="Prints a label.", reads=[]),
        "markAsRead": get(upstream),
        "run_report": get(upstream, reuse={}, read_only=True),
        "clearHistory": get(upstream, read_only=False),
        "getPostUpdate": get(upstream, reuse={}),
    }
    warnings = [str(warning) for warning in stack.admin("POST", "/check", {"tools": tools}).json["warnings"]]
    assert len(warnings) == 3
    assert ("setStatus" in warnings[0], "a hit would skip it" in warnings[0]) == (True, True)
    assert ("label" in warnings[1], "drop no stored result" in warnings[1]) == (True, True)
    assert ("markAsRead" in warnings[2], "counts as a write only because" in warnings[2]) == (True, True)


def test_a_get_whose_words_say_that_it_writes_is_a_write_unless_its_owner_says_otherwise(stack, upstream):
    tools = {
        "status": get(upstream, reuse={}),
        "setStatus": get(upstream),
        "label": get(upstream, description="Prints a label."),
        "run_report": get(upstream, read_only=True),
    }
    stack.apply(tools=tools)

    def status_after(tool):
        stack.call("status")
        stack.call(tool)
        return stack.call("status")["cache"]["status"]

    assert [status_after(tool) for tool in ("setStatus", "label", "run_report")] == ["miss", "miss", "hit"]
    assert "name or description" in refusal(stack, tools={"setStatus": get(upstream, reuse=SHADOW)})


def advice_after_repeats(stack, name, tool, **definition):
    stack.apply(tools={name: tool}, **definition)
    for _ in range(5):
        stack.call(name)
    return advice(stack)


@pytest.mark.parametrize(
    ("name", "settings", "why"),
    [
        ("send_message", {}, "No tool that was called counts as a read"),
        (
            "label",
            {"description": "Prints a label.", "reads": [], "reuse": SHADOW},
            "says that it changes something",
        ),
        ("get_current_time", {"read_only": True}, "changes by itself"),
    ],
)
def test_advice_gives_no_reuse_against_a_tools_words(stack, upstream, name, settings, why):
    upstream.on("/", {"state": "the same"})
    found = advice_after_repeats(stack, name, get(upstream, **settings))
    assert found["proposals"] == []
    assert why in found["notes"][0]["message"]


@pytest.mark.parametrize("history", ["full", "summary"])
def test_advice_gives_no_reuse_where_results_only_acknowledge(stack, upstream, history):
    upstream.on("/", {"ok": True})
    found = advice_after_repeats(stack, "message", get(upstream, reuse=SHADOW), history=history)
    assert (found["proposals"], "only acknowledge" in found["notes"][0]["message"]) == ([], True)


def test_one_acknowledgement_among_other_results_is_no_bar_to_reuse(stack, upstream):
    upstream.on("/", lambda request: {"status": request.query["id"]})
    stack.apply(tools={"job": get(upstream, parameters={"type": "object", "properties": {"id": {}}})})
    for job in ("done", "running") * 4:
        stack.call("job", {"id": job})
    assert [proposal["id"] for proposal in advice(stack)["proposals"]] == ["reuse:job"]


def test_advice_gives_no_reuse_to_a_mutation_that_is_called_a_read(stack, upstream):
    upstream.on("/", {"likes": 1})
    found = advice_after_repeats(stack, "it", graphql(upstream, MUTATIONS["in JSON"], read_only=True))
    assert (found["proposals"], "mutation" in found["notes"][0]["message"]) == ([], True)


def test_advice_takes_the_owners_word_over_a_name(stack, upstream):
    upstream.on("/", {"total": 12})
    found = advice_after_repeats(stack, "run_report", get(upstream, read_only=True))
    assert [proposal["id"] for proposal in found["proposals"]] == ["reuse:run_report"]


def test_advice_leaves_accounts_shared_where_a_webhook_would_stop_working(stack, upstream):
    versions = {"acme": 0, "zenith": 0}

    def edit(request):
        versions[request.query["account"]] += 1

    upstream.on("/get", lambda request: {"version": versions[request.query["account"]]})
    upstream.on("/edit", edit)
    query = "?account=${scope:account}"
    tools = {"get": get(upstream, f"/get{query}"), "edit": write(upstream, f"/edit{query}", read_only=False)}
    stack.apply(tools=tools)
    for _ in range(4):
        for tool, account in (("get", "acme"), ("edit", "zenith"), ("get", "acme"), ("edit", "acme")):
            stack.call(tool, account=account)
    assert advice(stack)["definition"]["accounts"] == "separate"

    stack.apply(
        tools=tools, secrets={"hook": {}}, webhooks={"shop": {"signature": "github", "secret": "hook"}}
    )
    assert "accounts" not in advice(stack)["definition"]
