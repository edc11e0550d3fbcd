"""The CI recipe of docs/changing.md, and the commands around it."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests.support.manual import blocks, page
from tests.support.terminal import Terminal
from tests.support.upstream import Reply
from toolstash.testing import local_gateway

RECIPE = [line.removeprefix("toolstash ") for line in blocks(page("changing.md"), "sh")[0].splitlines()]


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture
def shop(upstream):
    get = {"http": {"url": "${var:shop}/v1"}, "reuse": {}, "tests": [{"name": "answers", "expect": "run"}]}
    return {
        "agent": f"shop_{uuid4().hex[:8]}",
        "environments": {name: {"shop": f"{upstream.url}/{name}"} for name in ("production", "staging")},
        "tools": {"get": {"description": "Look up.", **get}, "other": {"http": {"url": upstream.url}}},
    }


@pytest.fixture
def run(gateway, shop, tmp_path, monkeypatch, capsys):
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    terminal.use(gateway.url, gateway.admin_key)
    monkeypatch.setenv("TOOLSTASH_AGENT", shop["agent"])
    terminal.write(shop)
    terminal("apply")
    return terminal


def cache(run, options=""):
    report = run(f"call get --json {options}").json["cache"]
    return report["reason"] or report["status"]


def test_the_recipe_stops_a_bad_file_on_staging_and_applies_a_good_one(run, shop, upstream):
    check, test, apply = RECIPE
    assert cache(run) == "cold"
    shop["tools"]["get"]["http"]["url"] = "${var:shop}/v2"
    run.write(shop)
    upstream.on("/staging/v2", Reply(status=404))
    run(check)
    assert "FAIL  get: answers" in run(test, code=1).out
    assert (cache(run), len(run("versions --json").json["items"])) == ("hit", 1)

    upstream.on("/staging/v2", {"run": "staging"})
    assert "1 passed, 0 failed" in run(test).out
    assert upstream.seen("/production/v2") == []
    run(apply)
    assert (cache(run), cache(run, "-e staging")) == ("edited", "cold")

    assert "tools.get" in run("versions").out
    assert "/v1" in run("versions 1").out
    assert "back to version 1" in run("rollback").out
    assert (cache(run), upstream.requests[-1].path) == ("edited", "/production/v1")
    assert "from 1 to 3" in run("rollback 9", code=1).err


def test_a_rollback_warns_of_a_new_default_environment_and_of_dropped_results(run, shop):
    run.write(shop | {"environments": dict(reversed(shop["environments"].items())), "accounts": "separate"})
    run("apply")
    for command in ("versions 1", "rollback"):
        warnings = run(command).err
        assert "changes from staging to production" in warnings
        assert "drops all of the agent's stored results" in warnings


def test_apply_warns_of_a_jwt_that_its_stored_key_cannot_sign(run, shop):
    shop |= {"secrets": {"signing": {}}, "caches": {"token": {"description": "A JWT."}}}
    run.write(shop)
    run("apply")
    run("secrets set signing -e staging", stdin=b"a-shared-secret-of-32-characters")
    run.write(shop | {"jwts": {"shop": {"algorithm": "RS256", "key": "signing", "cache": "token"}}})
    assert "`signing` in staging can't sign RS256" in run("apply").err


def test_refresh_finds_an_upstream_that_is_down(run, upstream):
    run("test")
    upstream.on("/", Reply(status=500))
    assert "add --refresh" in run("test").err
    assert "0 passed, 1 failed" in run("test --refresh", code=1).out


def test_a_file_is_tested_in_a_named_environment_of_its_own_agent(run, shop):
    assert "production, staging" in run("test --file agent.yaml", code=1).err
    run.write(shop | {"agent": "never_applied"})
    assert "toolstash apply" in run("test --file agent.yaml -e staging", code=1).err


def test_a_write_is_tested_only_in_an_environment_that_is_named(run, shop, upstream):
    shop["tools"]["pay"] = {"http": {"method": "POST", "url": "${var:shop}/pay"}, "tests": [{"name": "pays"}]}
    run.write(shop)
    run("apply")

    assert "really write" in run("test", code=1).err
    run("test pay -e staging")

    assert [seen.path for seen in upstream.requests if seen.path.endswith("/pay")] == ["/staging/pay"]


def test_a_key_that_names_nobody_says_that_its_users_are_one_person(run):
    assert "the one person `default`" in " ".join(run("keys create").err.split())
    assert "one person" not in run("keys create --person '*'").err


def test_invalidate_needs_an_environment_where_there_are_several(run):
    assert (cache(run), cache(run, "-e staging")) == ("cold", "cold")
    assert "--environment" in run("invalidate", code=1).err
    run("invalidate order:1 -e staging")
    assert (cache(run), cache(run, "-e staging")) == ("hit", "invalidated")


def test_a_limited_key_is_listed_with_its_limits_and_lists_only_its_tools(run, gateway, shop):
    assert shop["agent"] in run("agents").out
    assert "reused for 1 min" in run("tools").out
    assert "90d" in run("keys create --expires soon", code=1).err
    made = run("keys create --tools 'g*,gte' --expires 2h --can call,invalidate")
    assert ("gte matches no tool" in made.err, "g* matches" in made.err) == (True, False)
    assert all(text in run("keys").out for text in ("only g*", "in 2 h"))

    run.use(gateway.url, made.out.strip())
    assert [tool["name"] for tool in run("tools --json").json["items"]] == ["get"]
    assert run("invalidate --json").json == {"invalidated": True}


def test_the_python_client_does_the_same(run, gateway, shop):
    admin, agent = gateway.admin, shop["agent"]
    draft = shop | {"tools": {"new": shop["tools"]["get"]}}
    assert [each["passed"] for each in admin.test(agent, "new", definition=draft, environment="staging")] == [
        True
    ]
    admin.apply(draft)
    assert list(admin.rollback(agent)["tools"]) == ["get", "other"]
    assert [each["restores"] for each in admin.versions(agent)] == [1, None, None]
    admin.create_key(agent, tools="get*", expires_at=datetime.now(UTC) + timedelta(hours=1))
    assert run("keys --json").json["items"][0]["tools"] == ["get*"]


@pytest.mark.parametrize(
    ("options", "answer", "after"), [("", "n", "hit"), ("", "y", "cold"), ("--yes", "n", "cold")]
)
def test_at_a_terminal_erase_asks_first(run, monkeypatch, options, answer, after):
    monkeypatch.setattr(
        "toolstash.cli.upkeep.sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True))
    )
    cache(run, "--account acme")
    command = f"erase --account acme -e production --no-wait {options}"
    ran = run(command, code=int(after == "hit"), stdin=f"{answer}\n".encode())
    assert ("everyone in production/acme" in ran.err) == (not options)
    assert cache(run, "--account acme") == after


def test_an_empty_person_is_not_the_whole_account(run):
    cache(run, "--account acme")
    assert "1 to 256 characters" in run("erase --account acme -e production --person ''", code=1).err
    assert cache(run, "--account acme") == "hit"


def test_restored_drops_the_results(run, shop):
    cache(run)
    assert f"{shop['agent']}: dropped its results" in run("restored").out
    assert cache(run) != "hit"


def test_another_issuer_takes_same_people_in_the_file_and_in_a_rollback(run, shop):
    staff = {"issuer": "https://first.example", "audience": "shop"}
    run.write(shop | {"sign_in": {"staff": staff}})
    run("apply")
    staff["issuer"] = "https://second.example"
    run.write(shop | {"sign_in": {"staff": staff}})
    assert "a new name" in run("apply --force", code=1).err

    run.write(shop | {"sign_in": {"staff": staff | {"same_people": True}}})
    assert "take `same_people` out of the file" in run("apply").err
    run("diff --exit-code")
    assert "--same-people" in run("rollback", code=1).err
    assert "first.example" in run("rollback --same-people").out
