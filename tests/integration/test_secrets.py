"""Setting secrets, and what a change to one does."""

import pytest

from tests.support.upstream import Gate
from toolstash.services.runtime import current_runtime

LEVELS = {
    "environment": {},
    "account": {"account": "account-1"},
    "person": {"account": "account-1", "person": "user-1"},
}


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    """For each level, a secret and a tool that sends it, both named for the level."""
    tools = {
        level: {"http": {"url": upstream.url, "headers": {"X-Key": f"${{secret:{level}}}"}}, "reuse": {}}
        for level in LEVELS
    }
    definition = {
        "environments": {"production": {}, "staging": {}},
        "secrets": {level: {"per": level} for level in LEVELS},
        "tools": tools | {"plain": {"http": {"url": upstream.url}, "reuse": {}}},
    }
    stack.apply(**definition)
    return definition


def put(stack, name, value="made-up-value", key=None, **scope):
    return stack.admin(
        "PUT", f"/secrets/{name}", {"value": value, "environment": "production", **scope}, key=key
    )


def sent(upstream):
    return [request.headers["X-Key"] for request in upstream.requests]


@pytest.mark.parametrize("per", LEVELS)
def test_a_secret_is_set_at_exactly_its_level(stack, per):
    statuses = {level: put(stack, per, **scope).status for level, scope in LEVELS.items()}

    assert statuses == {level: 204 if level == per else 422 for level in LEVELS}


def test_an_unknown_secret_or_environment_and_an_empty_value_are_refused(stack):
    assert put(stack, "unknown").status == 404
    assert put(stack, "environment", environment="unknown").status == 422
    assert put(stack, "environment", "").status == 422


def test_among_several_environments_an_admin_must_name_one(stack, upstream):
    stack.set_secret("environment", "for-production")

    refusals = [
        stack.admin("PUT", "/secrets/environment", {"value": "for-staging"}),
        stack.admin("DELETE", "/secrets/environment"),
    ]

    assert [(each.status, each.json["errors"][0]["place"]) for each in refusals] == [(422, "environment")] * 2
    stack.call("environment")
    assert sent(upstream) == ["for-production"]


@pytest.mark.parametrize(
    "other", [{"person": "user-2"}, {"account": "account-2"}, {"environment": "staging"}]
)
def test_a_secret_has_no_fallback_and_nothing_is_sent_without_it(stack, upstream, other):
    stack.set_secret("person", "for-user-1", **LEVELS["person"])
    stack.set_secret("person", "for-default", account="default", person="default")

    error = stack.call("person", **LEVELS["person"] | other)["error"]

    assert error == {"code": "secret_missing", "message": "The secret `person` is not set for this person."}
    assert upstream.requests == []


def test_the_list_says_where_a_secret_is_set_and_no_route_gives_its_value(stack):
    stack.set_secret("account", "made-up-value", account="account-1")

    listing = stack.admin("GET", "/secrets")

    places = {
        item["name"]: [(each["environment"], each["account"], each["person"]) for each in item["set"]]
        for item in listing.json["items"]
    }
    assert places == {"environment": [], "account": [("production", "account-1", None)], "person": []}
    assert "made-up-value" not in listing.text + stack.admin("GET", "").text
    assert stack.admin("GET", "/secrets/account").status in (404, 405)


def test_a_change_reaches_a_warm_instance_and_a_cold_one_on_their_next_call(stack, upstream, monkeypatch):
    stack.set_secret("environment", "first-value")
    stack.call("environment")
    warm = current_runtime()
    stack.restart()
    stack.set_secret("environment", "second-value")

    with monkeypatch.context() as patch:
        patch.setitem(vars(current_runtime()), "store", warm.store)
        assert stack.call("environment")["cache"]["reason"] == "edited"
    stack.set_secret("environment", "first-value")
    stack.restart()
    assert stack.call("environment")["cache"]["reason"] == "edited"

    assert sent(upstream) == ["first-value", "second-value", "first-value"]


def test_a_change_costs_only_the_tools_and_scopes_that_use_that_value(stack, agent):
    agent["tools"]["outer"] = {
        "code": {"source": "return tools.account({})", "tools": ["account"]},
        "reuse": {},
    }
    stack.apply(**agent)
    owners = [("production", "account-1"), ("production", "account-2"), ("staging", "account-1")]
    for environment, account in owners:
        stack.set_secret("account", "first-value", environment=environment, account=account)

    def reasons():
        return [
            stack.call(tool, environment=environment, account=account)["cache"]["reason"]
            for environment, account in owners
            for tool in ("outer", "plain")
        ]

    reasons()
    stack.set_secret("account", "second-value", account="account-1")
    stack.set_secret("account", "first-value", account="account-2")

    assert reasons() == ["edited", None, None, None, None, None]


def test_a_run_that_a_change_overtook_answers_nobody_else(stack, upstream):
    gate = Gate()
    upstream.on("/", lambda request: gate.hold() or "old")
    stack.set_secret("environment", "first-value")
    slow = stack.start(stack.call, "environment")
    gate.await_arrivals()
    stack.set_secret("environment", "second-value")
    gate.open()
    slow.result()
    upstream.on("/", "new")

    assert stack.call("environment")["result"] == "new"


def test_a_deleted_secret_stops_hits_too(stack):
    stack.set_secret("account", "made-up-value", account="account-1")
    stack.call("account", account="account-1")

    assert stack.admin("DELETE", "/secrets/account?environment=production&account=account-1").status == 204
    assert stack.call("account", account="account-1")["error"]["code"] == "secret_missing"


def test_a_secret_that_is_declared_again_has_no_value(stack, agent):
    stack.set_secret("environment", "made-up-value")
    stack.apply(environments=agent["environments"])
    stack.apply(**agent)

    assert stack.call("environment")["error"]["code"] == "secret_missing"


@pytest.fixture(params=["copied from another account", "cut short"])
def unreadable_secret(stack, request):
    """Spoils the stored value of account-2's secret."""
    for account in ("account-1", "account-2"):
        with stack.counting() as requests:
            stack.set_secret("account", f"for-{account}", account=account)
        [item] = [each.parameters["Item"] for each in requests if each.operation == "PutItem"]
        if account == "account-1":
            sealed = item["value"]["B"]
    table = current_runtime().store.table
    spoiled = sealed if request.param.startswith("copied") else item["value"]["B"][:40]
    table.connection.client.put_item(TableName=table.name, Item=item | {"value": {"B": spoiled}})
    assert stack.call("account", account="account-1")["status"] == "succeeded"


@pytest.mark.usefixtures("unreadable_secret")
def test_a_value_that_was_copied_or_damaged_does_not_open_and_can_be_set_again(stack, upstream):
    error = stack.call("account", account="account-2")["error"]

    assert (error["code"], "Set it again" in error["message"]) == ("secret_missing", True)
    assert sent(upstream) == ["for-account-1"]
    stack.set_secret("account", "set-again", account="account-2")
    stack.call("account", account="account-2")
    assert sent(upstream)[-1] == "set-again"


@pytest.mark.usefixtures("unreadable_secret")
def test_a_value_that_does_not_open_leaves_the_others_redacted(stack, upstream):
    stack.set_secret("person", "made-up-value", account="account-2", person="default")
    upstream.on("/", "made-up-value")

    assert stack.call("plain", account="account-2")["result"] == "[redacted:person]"


def test_without_kms_nothing_is_set_and_nothing_is_sent(stack, upstream):
    stack.set_secret("environment", "first-value")
    stack.restart()

    with stack.failing(lambda request: request.service == "kms"):
        assert put(stack, "environment", "second-value").status == 503
        assert stack.gateway("POST", "/tools/environment/calls", {}).status == 503

    stack.call("environment")
    assert sent(upstream) == ["first-value"]


@pytest.mark.parametrize(
    ("grant", "per", "scope", "status"),
    [
        ({"account": "account-1", "person": "*"}, "account", {"account": "account-1"}, 204),
        ({"account": "*", "person": "*"}, "account", {"account": "account-2"}, 204),
        ({"account": "account-1"}, "account", {"account": "account-1"}, 403),
        ({"account": "account-1", "person": "*"}, "person", LEVELS["person"], 204),
        ({"account": "*"}, "environment", {}, 204),
        ({}, "environment", {}, 403),
        ({"account": "*"}, "environment", {"environment": "staging"}, 403),
        ({"account": "account-1"}, "account", {"account": "account-2"}, 403),
        ({"account": "account-1"}, "environment", {}, 403),
        ({"account": "account-1", "person": "user-1"}, "account", {"account": "account-1"}, 403),
        ({"account": "account-1", "person": "user-2"}, "person", LEVELS["person"], 403),
        ({"can": ["call", "invalidate", "approve"]}, "environment", {}, 403),
    ],
)
def test_a_key_that_can_set_secrets_reaches_only_its_own_scope(stack, grant, per, scope, status):
    key = stack.new_key(**{"can": ["secrets"]} | grant)
    query = "&".join(f"{level}={value}" for level, value in scope.items())

    assert put(stack, per, key=key, **scope).status == status
    assert stack.admin("DELETE", f"/secrets/{per}?{query}", key=key).status == status


def test_a_key_that_can_set_secrets_can_do_nothing_else(stack):
    key = stack.new_key(can=["secrets"])

    assert [stack.admin("GET", path, key=key).status for path in ("", "/secrets", "/calls")] == [403] * 3
    assert stack.gateway("POST", "/tools/plain/calls", {}, key=key).status == 403


def test_a_secret_that_lacks_its_account_is_told_which_one_calls_use(stack, upstream):
    tool = {"http": {"url": upstream.url, "headers": {"X-Token": "${secret:token}"}}}
    stack.apply(secrets={"token": {"per": "person"}}, tools={"read": tool})
    body = {"value": "anns-own-token", "person": "ann"}

    refused = stack.admin("PUT", "/secrets/token", body)

    assert "For the calls that name no account, give the account `default`" in refused.json["detail"]
    assert stack.admin("PUT", "/secrets/token", body | {"account": "default"}).status == 204
    assert stack.call("read", person="ann")["status"] == "succeeded"
