"""What an edit, or a changed secret, does to stored results."""

import pytest

from tests.support.tools import TTL, calling, invalidate, read, served
from toolstash.services.runtime import current_runtime


def parameters(**properties):
    return {"type": "object", "properties": properties}


def described(words):
    """A schema with a description in each kind of place that can hold one."""
    leaf = {"type": "string", "description": words}
    return {
        **parameters(
            id=leaf,
            description=leaf,
            lines={"type": "array", "items": parameters(sku=leaf), "prefixItems": [leaf]},
            note={"anyOf": [leaf, {"type": "null"}]},
            tags={"type": "object", "additionalProperties": leaf},
            city={"$ref": "#/$defs/city"},
            anything=True,
        ),
        "description": words,
        "$defs": {"city": leaf},
    }


@pytest.mark.parametrize(
    "change",
    [
        {"path": "/other"},
        {"parameters": parameters(id={}, page={})},
        {"select": "run"},
        {"fails_when": "broken"},
        {"reads": []},
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_edit_to_what_a_tool_does_drops_its_results_and_no_others(stack, upstream, change):
    stack.apply(tools={"read": read(upstream), "other": read(upstream)})
    stack.call("read")
    stack.call("other")

    assert stack.admin("PUT", "/tools/read", read(upstream, **change)).status == 200

    assert [served(stack.call(tool)) for tool in ("read", "read", "other")] == ["edited", "hit", "hit"]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"description": "New words"},
        {"parameters": described("New words")},
        {"timeout": 20, "cost": 1, "context": "fresh", "tests": [{"name": "runs"}]},
        {"reuse": {"ttl": 2 * TTL}},
    ],
    ids=lambda change: next(iter(change), "nothing"),
)
def test_an_edit_that_changes_no_result_keeps_them(stack, upstream, change):
    tool = read(upstream, parameters=described("Old words"))
    stack.apply(tools={"read": tool})
    stack.call("read")
    stack.apply(description="Reworded", tools={"added": read(upstream), "read": tool | change})

    assert served(stack.call("read")) == "hit"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (parameters(description={"type": "string"}), parameters(description={"type": "integer"})),
        (parameters(id={"const": {"description": "a"}}), parameters(id={"const": {"description": "b"}})),
    ],
)
def test_a_parameter_or_value_called_description_is_no_description(stack, upstream, before, after):
    stack.apply(tools={"read": read(upstream, parameters=before)})
    stack.call("read")
    stack.apply(tools={"read": read(upstream, parameters=after)})

    assert served(stack.call("read")) == "edited"


def test_undoing_an_edit_brings_no_result_back(stack, upstream):
    stack.apply(tools={"read": read(upstream, "/a")})
    stack.call("read")
    stack.apply(tools={"read": read(upstream, "/b")})
    stack.apply(tools={"read": read(upstream, "/a")})

    assert served(stack.call("read")) == "edited"


def test_an_instance_that_remembers_the_old_definition_runs_the_new_one(stack, upstream):
    stack.apply(tools={"read": read(upstream, "/old")})
    stack.call("read")
    remembered = current_runtime().store.agents.remembered
    old = remembered[stack.agent]
    stack.apply(tools={"read": read(upstream, "/new")})
    remembered[stack.agent] = old

    assert served(stack.call("read")) == "edited"
    assert [request.path for request in upstream.requests] == ["/old", "/new"]


def test_keep_results_keeps_them_until_their_window_ends(stack, upstream):
    stack.apply(tools={"read": read(upstream, "/old")})
    stack.call("read")
    stack.apply(keep_results=True, tools={"read": read(upstream, "/new")})
    assert served(stack.call("read")) == "hit"
    stack.apply(tools={"read": read(upstream, "/new", description="A later, harmless edit")})
    assert served(stack.call("read")) == "hit"

    stack.advance(TTL)

    assert served(stack.call("read")) == "expired"
    assert upstream.requests[-1].path == "/new"


def test_keep_results_revives_nothing_that_an_earlier_edit_dropped(stack, upstream):
    stack.apply(tools={"read": read(upstream, "/a")})
    stack.call("read")
    stack.apply(tools={"read": read(upstream, "/b")})
    stack.apply(keep_results=True, tools={"read": read(upstream, "/a")})

    assert served(stack.call("read")) == "edited"


@pytest.mark.parametrize("record", ["old", "new"])
def test_a_kept_result_answers_to_the_records_of_both_definitions(stack, upstream, record):
    stack.apply(tools={"read": read(upstream, reads=["old"])})
    stack.call("read")
    stack.apply(keep_results=True, tools={"read": read(upstream, reads=["new"])})
    assert served(stack.call("read")) == "hit"

    invalidate(stack, {"records": [record]})

    assert served(stack.call("read")) == "invalidated"


def test_a_variable_drops_results_only_where_it_is_used(stack, upstream):
    tools = {"read": read(upstream, "/${var:region}"), "other": read(upstream)}
    stack.apply(environments={"production": {"region": "eu"}, "staging": {"region": "eu"}}, tools=tools)
    callers = [("read", "production"), ("read", "staging"), ("other", "staging")]
    for tool, environment in callers:
        stack.call(tool, environment=environment)

    changed = {"production": {"region": "eu", "unused": 1}, "staging": {"region": "us"}}
    stack.apply(environments=changed, tools=tools)

    after = [served(stack.call(tool, environment=environment)) for tool, environment in callers]
    assert after == ["hit", "edited", "hit"]
    assert upstream.requests[-1].path == "/us"


@pytest.mark.parametrize("in_cache", [False, True])
@pytest.mark.parametrize(("before", "after"), [(1000, 100), (100, 1000)])
def test_a_shorter_ttl_applies_to_what_is_stored_and_a_longer_one_doesnt(
    stack, upstream, in_cache, before, after
):
    def apply(ttl):
        tool = read(upstream, reuse={"cache": "orders"} if in_cache else {"ttl": ttl})
        stack.apply(caches={"orders": {"description": "Orders", "ttl": ttl}}, tools={"read": tool})

    apply(before)
    stack.call("read")
    apply(after)
    assert served(stack.call("read")) == "hit"

    stack.advance(100)

    assert served(stack.call("read")) == "expired"


def test_turning_reuse_off_takes_effect_at_once_and_writes_still_count(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    stack.apply(tools={"read": read(upstream, reuse=None, read_only=True)})
    assert served(stack.call("read")) == "reuse_off"

    invalidate(stack)
    stack.apply(tools={"read": read(upstream)})

    assert served(stack.call("read")) == "invalidated"


def test_an_edit_to_a_nested_tool_drops_the_results_above_it(stack, upstream):
    callers = {"middle": calling("read"), "top": calling("middle")}
    stack.apply(tools={"read": read(upstream), **callers})
    stack.call("top")
    stack.apply(tools={"read": read(upstream, select="run"), **callers})
    after = stack.call("top")

    assert (served(after), after["result"]) == ("edited", [[2]])


@pytest.mark.parametrize("path", ["/tools/read", ""], ids=["tool", "agent"])
def test_what_is_deleted_and_made_again_inherits_no_results(stack, upstream, path):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")
    assert stack.admin("DELETE", path).status == 204
    stack.apply(keep_results=True, tools={"read": read(upstream)})

    assert served(stack.call("read")) == "cold"


def test_a_refused_edit_drops_nothing(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    stack.call("read")

    assert stack.admin("PUT", "/tools/read", read(upstream, "/new", reuse={"ttl": 0})).status == 422
    assert served(stack.call("read")) == "hit"


def test_a_changed_secret_drops_results_in_the_scopes_that_use_that_value(stack, upstream):
    tools = {
        "read": read(upstream, "/?key=${secret:key}"),
        "parent": calling("read"),
        "other": read(upstream),
    }
    stack.apply(secrets={"key": {"per": "account"}}, tools=tools)
    callers = [("read", "one"), ("parent", "one"), ("read", "two"), ("other", "one")]

    def call_all():
        return [served(stack.call(tool, account=account)) for tool, account in callers]

    for account in ("one", "two"):
        stack.set_secret("key", "first-value", account=account)
    call_all()
    stack.set_secret("key", "second-value", account="one")
    stack.set_secret("key", "first-value", account="one")

    assert call_all() == ["edited", "edited", "hit", "hit"]


def test_a_deleted_secret_takes_its_results_with_it(stack, upstream):
    stack.apply(secrets={"key": {}}, tools={"read": read(upstream, "/?key=${secret:key}")})
    stack.set_secret("key", "first-value")
    stack.call("read")
    assert stack.admin("DELETE", "/secrets/key?environment=production").status == 204

    assert stack.call("read")["error"]["code"] == "secret_missing"


def test_kept_results_do_not_outlive_a_change_to_a_secret_that_the_edit_brought_in(stack, upstream):
    stack.apply(secrets={"key": {}}, tools={"read": read(upstream, "/")})
    stack.set_secret("key", "first-value")
    stack.call("read")
    stack.apply(secrets={"key": {}}, tools={"read": read(upstream, "/?key=${secret:key}")}, keep_results=True)
    stack.set_secret("key", "second-value")
    assert stack.call("read")["cache"]["reason"] == "edited"
