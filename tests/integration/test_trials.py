"""Testing a definition that hasn't been applied."""

import pytest

from tests.support.tools import calling, read, served, write

TESTED = {"tests": [{"name": "runs", "arguments": {"id": 1}}]}
BOTH = {"production": {}, "staging": {}}


def attempt(stack, tool, query="", **definition):
    return stack.admin("POST", f"/tools/{tool}/test{query}", {"definition": definition})


def trial(stack, tool, query="", **definition):
    response = attempt(stack, tool, query, **definition)
    assert response.status == 200, response.text
    [result] = response.json["items"]
    return result


def stored(stack):
    kinds = ("def#", "entry#", "value#")
    return [item for item in stack.raw_items() if item["pk"]["S"].startswith(kinds)]


def test_a_trial_runs_the_draft_with_the_environments_secrets_and_leaves_nothing(stack, upstream):
    agent = {"environments": BOTH, "secrets": {"token": {}}}
    stack.apply(**agent, tools={"read": read(upstream)})
    for environment in BOTH:
        stack.set_secret("token", f"secret-of-{environment}", environment=environment)
    upstream.on("/new", lambda request: request.query)
    first, before = stack.call("read", {"id": 1}, environment="staging"), stored(stack)
    tools = {
        "read": read(upstream, "/new?token=${secret:token}", reuse={"cache": "latest"}),
        "top": calling("read", timeout=60, **TESTED),
    }

    caches = {"latest": {"description": "Latest"}}
    result = trial(stack, "top", "?environment=staging", **agent, caches=caches, tools=tools)

    assert (result["passed"], result["call"]["result"]) == (True, [{"token": "[redacted:token]"}])
    assert [seen.query["token"] for seen in upstream.seen("/new")] == ["secret-of-staging"]
    assert (stored(stack), stack.worker_events) == (before, [])
    assert stack.admin("GET", f"/calls/{result['call']['id']}").json["source"] == "test"
    again = stack.call("read", {"id": 1}, environment="staging")
    assert (served(again), again["result"]) == ("hit", first["result"])


def test_no_stored_result_answers_a_trial_of_an_unchanged_tool(stack, upstream):
    tools = {"read": read(upstream, **TESTED)}
    stack.apply(tools=tools)
    stack.call("read", {"id": 1})
    assert trial(stack, "read", tools=tools)["call"]["result"] == {"run": 2}
    assert stack.call("read", {"id": 1})["result"] == {"run": 1}


def test_a_trial_makes_its_own_credentials_and_stores_none(stack, upstream):
    stack.apply(secrets={"key": {}})
    stack.set_secret("key", "a signing key that is long enough for HS256")
    upstream.on("/login", {"access_token": "a-made-up-token"})
    before = stored(stack)
    result = trial(
        stack,
        "read",
        secrets={"key": {}},
        caches={"jwt": {"description": "JWT"}, "login": {"description": "Token", "credential": True}},
        jwts={"app": {"cache": "jwt", "algorithm": "HS256", "key": "key"}},
        tools={
            "login": {"http": {"url": upstream.url + "/login?jwt=${cache:jwt}"}, "reuse": {"cache": "login"}},
            "read": read(upstream, "/read?token=${cache:login/access_token}", **TESTED),
        },
    )

    assert result["passed"], result
    assert (upstream.seen("/read")[0].query, stored(stack)) == ({"token": "a-made-up-token"}, before)


@pytest.mark.parametrize(
    ("settings", "accounts"),
    [
        ({"writes": ["order:{id}"]}, "shared"),
        ({"writes": ["renamed:{id}"]}, "shared"),
        ({"writes": ["order:{id}"]}, "separate"),
        ({"read_only": True}, "shared"),
    ],
    ids=str,
)
def test_a_trials_write_reaches_the_applied_results_whatever_the_draft_calls_it(
    stack, upstream, settings, accounts
):
    stack.apply(
        tools={"read": read(upstream, reads=["order:{id}"]), "put": write(upstream, writes=["order:{id}"])}
    )
    stack.call("read", {"id": 1}, account="acme")
    assert trial(stack, "put", accounts=accounts, tools={"put": write(upstream, **settings, **TESTED)})[
        "passed"
    ]
    assert served(stack.call("read", {"id": 1}, account="acme")) == "invalidated"


def test_a_trial_does_not_get_round_an_approval(stack, upstream):
    stack.apply()
    assert not trial(stack, "put", tools={"put": write(upstream, approval=True, **TESTED)})["passed"]
    assert upstream.requests == stack.admin("GET", "/calls?status=awaiting_approval").json["items"] == []


def test_a_trial_needs_a_valid_draft_and_a_named_environment(stack, upstream):
    stack.apply(environments=BOTH)
    tools = {"read": read(upstream, **TESTED)}

    assert "production, staging" in attempt(stack, "read", environments=BOTH, tools=tools).json["detail"]
    assert attempt(stack, "other", tools=tools).status == 404
    assert (
        attempt(stack, "read", tools={"read": {"resue": {}}}).json["errors"][0]["place"] == "tools.read.resue"
    )
    assert upstream.requests == []


def test_a_trial_saves_a_rotating_token_or_does_not_spend_it(stack, upstream):
    def agent(**saves):
        http = {"url": upstream.url + "/login?refresh=${secret:refresh}"}
        login = {"http": http, "reuse": {"cache": "login"}, "saves": saves, "tests": [{"name": "runs"}]}
        caches = {"login": {"description": "Token", "credential": True}}
        return {"secrets": {"refresh": {}}, "caches": caches, "tools": {"login": login}}

    upstream.on(
        "/login", lambda _: {"access_token": "a-made-up-token", "next": f"refresh-{len(upstream.requests)}"}
    )
    stack.apply(**agent(refresh="/next"))
    stack.set_secret("refresh", "refresh-0")

    assert [attempt(stack, "login", **draft).status for draft in (agent(), agent(refresh="/typo"))] == [
        422,
        422,
    ]
    assert trial(stack, "login", **agent(refresh="/next"))["passed"]
    stack.call("login")
    assert [seen.query["refresh"] for seen in upstream.requests] == ["refresh-0", "refresh-1"]


def test_a_trial_takes_a_caches_value_only_from_a_filler_that_it_leaves_alone(stack, upstream):
    def agent(path):
        use = read(upstream, "/use?run=${cache:latest/run}", **TESTED)
        tools = {"fill": read(upstream, path, reuse={"cache": "latest"}), "use": use}
        return {"caches": {"latest": {"description": "Latest"}}, "tools": tools}

    stack.apply(**agent("/old"))
    stack.call("fill")

    for path in ("/old", "/new"):
        trial(stack, "use", **agent(path))
    stack.call("use")

    assert [seen.target for seen in upstream.requests] == [
        "/old",
        "/use?run=1",
        "/new",
        "/use?run=3",
        "/use?run=1",
    ]
