"""The commands, against the real handlers."""

import json
import re
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.terminal import Terminal
from tests.support.upstream import Reply
from toolstash.testing import local_gateway

ORDER = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
HOSTILE = "\x1b]0;title\x07\x9b31m\u202e[bold red]x[/] :smile:"


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture
def shop(upstream):
    """A new agent's definition, which a test may edit and write again."""
    orders = f"{upstream.url}/orders/{{id}}"
    signed = {"url": f"{upstream.url}/me", "headers": {"X-Key": "${secret:api_key}"}}
    return {
        "agent": f"shop_{uuid4().hex[:8]}",
        "secrets": {"api_key": {}},
        "caches": {"orders": {"description": "Latest order", "ttl": 300}},
        "tools": {
            "get": {"parameters": ORDER, "http": {"url": orders}, "reuse": {"cache": "orders"}},
            "cancel": {"parameters": ORDER, "http": {"method": "POST", "url": orders}, "read_only": False},
            "me": {"http": signed},
        },
    }


@pytest.fixture
def run(gateway, shop, tmp_path, monkeypatch, capsys):
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    terminal.use(gateway.url, gateway.admin_key)
    monkeypatch.setenv("TOOLSTASH_AGENT", shop["agent"])
    terminal.write(shop)
    assert "Created" in terminal("apply").out
    return terminal


def apply(run, definition, options="", code=0):
    run.write(definition)
    return run(f"apply {options}", code=code)


def edit_elsewhere(gateway, shop, **fields):
    gateway.admin.request("PUT", f"/agents/{shop['agent']}/tools/me", json=shop["tools"]["me"] | fields)


def cache_of(run, command="call get id=1"):
    cache = run(f"{command} --json").json["cache"]
    return cache["reason"] or cache["status"]


def test_a_file_with_a_number_that_the_gateway_rounds_matches_once_it_is_applied(run, shop):
    angle = {"type": "object", "properties": {"angle": {"type": "number", "maximum": 3.14}}}
    shop["tools"]["turn"] = {"parameters": angle, "code": {"source": "return 1"}}
    Path("agent.yaml").write_text(json.dumps(shop).replace("3.14", "3.14159265358979323846"))
    assert "+ tools.turn" in run("diff").out
    run("apply")
    assert "matches the file" in run("diff --exit-code").out


def test_a_call_prints_its_result_and_says_what_the_cache_did(run):
    first, second = run("call get id=1"), run("call get id=1")
    assert first.json == second.json == {"run": 1}
    assert "get succeeded, miss (cold)" in first.err
    assert "get succeeded, hit" in second.err
    assert cache_of(run, "call get id=1 --person user-2") == "cold"
    assert cache_of(run, "call get id=1 --max-age 0") == "too_old"
    assert cache_of(run, "call get id=1 --refresh") == "refresh"


@pytest.mark.parametrize("internal", [False, True])
def test_arguments_take_the_types_of_the_schema(run, shop, internal):
    types = {"text": "string", "n": "integer", "on": "boolean", "tags": "array"}
    parameters = {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}
    parameters["additionalProperties"] = True
    parameters["$defs"] = {"count": parameters["properties"]["n"]}
    parameters["properties"]["n"] = {"$ref": "#/$defs/count"}
    shop["tools"]["echo"] = {
        "parameters": parameters,
        "code": {"source": "return args"},
        "internal": internal,
    }
    apply(run, shop)
    Path("more.json").write_text('{"file": 1}', encoding="utf-16")
    ran = run(
        """call echo text=42 n=42 on=true tags=[1] raw:=null '{"a": "b=c"}' @more.json -""",
        stdin=b'{"in": 1}',
    )
    assert ran.json == {
        "text": "42",
        "n": 42,
        "on": True,
        "tags": [1],
        "raw": None,
        "a": "b=c",
        "file": 1,
        "in": 1,
    }


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("call get", "arguments.id: is required"),
        ("call get 1042", "NAME=VALUE"),
        ("call get id=1 id=2", "given twice"),
        ("call get '{id: 1}'", "not valid JSON"),
        ("call get @absent.json", "absent.json: No such file"),
        ("call nothing id=1", "nothing"),
        ("call me", "secret_missing"),
        ("clear nothing", "nothing"),
        ("clear orders", "clear --cache orders"),
        ("test", "no tests"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_sent(run, upstream, command, words):
    assert words in run(command, code=1).err
    assert upstream.requests == []


def test_a_failed_call_shows_the_upstreams_words(run, upstream):
    upstream.on("/orders", Reply({"message": "no such order"}, 404))
    ran = run("call get id=1", code=1)
    assert (ran.out, "no such order" in ran.err) == ("", True)


def test_an_edit_is_shown_and_drops_results_unless_they_are_kept(run, shop):
    run("call get id=1")
    assert "unchanged" in run("apply").out
    run("diff --exit-code")
    shop["tools"]["get"]["select"] = "run"
    run.write(shop)
    shown = run("diff --exit-code", code=3).out
    assert shown == '+ tools.get.select: "run"\nApplying would drop the stored results of get.\n'
    run("apply --keep-results")
    assert cache_of(run) == "hit"
    shop["tools"]["get"]["select"] = "[run]"
    assert apply(run, shop, "--json").json["drops_results_of"] == ["get"]
    assert cache_of(run) == "edited"


def test_apply_needs_force_to_undo_an_edit_made_elsewhere(run, gateway, shop):
    edit_elsewhere(gateway, shop, description="From the console")
    assert '- tools.me.description: "From the console"' in run("apply", code=1).err
    assert "undoes an edit made elsewhere" in run("diff").out
    assert "From the console" in run("export").out
    run("apply --force")
    assert "From the console" not in run("export").out


def test_a_file_that_keeps_the_other_edit_needs_no_force(run, gateway, shop):
    edit_elsewhere(gateway, shop, description="From the console")
    shop["tools"]["me"]["description"] = "From the console"
    shop["description"] = "From the file"
    assert "Applied 1 change" in apply(run, shop).out


def test_a_first_apply_over_a_different_agent_needs_force(run, shop, tmp_path):
    run.move_home(tmp_path / "elsewhere")
    assert "wasn't applied from this machine" in apply(run, shop | {"description": "x"}, code=1).err
    assert "unchanged" in apply(run, shop).out
    apply(run, shop | {"description": "x"})


def test_a_new_default_environment_is_a_change(run, shop):
    apply(run, shop | {"environments": {"a": {}, "b": {}}})
    assert '["a", "b"] → ["b", "a"]' in apply(run, shop | {"environments": {"b": {}, "a": {}}}).out


@pytest.mark.parametrize("name", ["out.yaml", "out.json"])
def test_applying_an_export_changes_nothing(run, gateway, shop, tmp_path, name):
    apply(run, shop | {"description": f"no\n  2026-01-01 é {HOSTILE}\n"})
    run("call get id=1")
    before = gateway.admin.request("GET", f"/agents/{shop['agent']}").headers["ETag"]
    run(f"export -o {name}")
    assert "exists" in run(f"export -o {name}", code=1).err
    run.move_home(tmp_path / "elsewhere")
    assert "unchanged" in run(f"apply {name}").out
    assert gateway.admin.request("GET", f"/agents/{shop['agent']}").headers["ETag"] == before
    assert cache_of(run) == "hit"


def test_an_edited_export_applies_but_the_older_file_does_not(run, gateway, shop):
    edit_elsewhere(gateway, shop, description="From the console")
    Path("out.yaml").write_text(run("export").out.replace("From the console", "From the export"))
    run("apply", code=1)
    run("apply out.yaml")
    edit_elsewhere(gateway, shop, description="From the console")
    run("apply out.yaml", code=1)


@pytest.mark.parametrize("command", ["clear get", "clear --cache orders"])
def test_a_clear_empties_the_cache(run, command):
    run("call get id=1")
    assert run("caches value orders").json == {"run": 1}
    run(command)
    assert "empty" in run("caches value orders", code=1).err
    assert cache_of(run) == "cleared"


def test_a_credential_is_shown_only_when_asked_for(run, shop, upstream):
    upstream.on("/orders", {"access_token": "a-long-token"})
    shop["caches"]["orders"]["credential"] = True
    apply(run, shop)
    for command in ("call get id=1", "caches value orders", "caches value orders --json"):
        assert "a-long-token" not in run(command).out
    assert run("caches value orders --reveal").json == {"access_token": "a-long-token"}


def test_a_secret_comes_from_stdin_a_file_or_a_variable(run, upstream, monkeypatch):
    assert "not set" in run("secrets").out
    Path("key.txt").write_text("from-file\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("SHOP_KEY", "from-variable")
    for options in ("", "--from-file key.txt", "--from-env SHOP_KEY"):
        run(f"secrets set api_key {options}", stdin=b"from-stdin\n")
        run("call me")
    assert [seen.headers["X-Key"] for seen in upstream.requests] == [
        "from-stdin",
        "from-file",
        "from-variable",
    ]
    assert "empty" in run("secrets set api_key", code=1).err
    assert "production" in run("secrets list").out
    run("secrets delete api_key")
    assert run("secrets --json").json["items"][0]["set"] == []


def test_among_several_environments_a_secret_needs_one_named(run, shop):
    apply(run, shop | {"environments": {"production": {}, "staging": {}}})
    assert "production, staging" in run("secrets set api_key", code=1, stdin=b"long-value").err
    assert "for staging" in run("secrets set api_key -e staging", stdin=b"long-value").out


def test_a_key_works_until_it_is_revoked(run, gateway):
    key = run("keys create --name backend --person '*' --can call,invalidate").out.strip()
    [item] = run("keys --json").json["items"]
    assert re.search(r"backend +production/default/\* +call, invalidate", run("keys").out)
    run.use(gateway.url, key)
    run("call get id=1 --person user-1")
    run.use(gateway.url, gateway.admin_key)
    run(f"keys revoke {item['id']}")
    run.use(gateway.url, key)
    assert "toolstash login" in run("call get id=1 --person user-1", code=1).err


def test_an_admin_key_is_made_listed_and_revoked(run):
    run("keys create --admin --person user-1", code=1)
    made = run("keys create --admin --name deploys --json").json
    assert made["id"] in run("keys --admin").out
    run(f"keys revoke --admin {made['id']}")
    assert made["id"] not in run("keys --admin").out


def test_with_several_agents_one_must_be_named(run, gateway, shop, monkeypatch):
    gateway.admin.apply({"agent": "another"})
    monkeypatch.delenv("TOOLSTASH_AGENT")
    assert shop["agent"] in run("caches", code=1).err
    assert "Latest order" in run(f"caches -a {shop['agent']}").out


def test_a_waiting_call_runs_once_approved_and_never_once_denied(run, shop, upstream):
    shop["tools"]["cancel"]["approval"] = True
    apply(run, shop)
    first, second = (run(f"call cancel id={n} --json", code=3).json["id"] for n in (1, 2))
    assert first in run("calls --status awaiting_approval").out
    assert '"id": "1"' in run(f"calls {first}").out
    assert run(f"approve {first}").json == {"run": 1}
    run(f"deny {second}")
    run(f"approve {second}", code=1)
    assert [seen.path for seen in upstream.requests] == ["/orders/1"]


def test_an_approver_is_warned_of_an_identical_call(run, shop, upstream):
    shop["tools"]["cancel"]["approval"] = True
    apply(run, shop)
    first, second = (run("call cancel id=1 --json", code=3).json["id"] for _ in range(2))
    assert first in run(f"calls {second}").out.partition("Identical calls in this scope")[2]
    assert second in run(f"approve {first}").err


def test_tests_report_each_verdict(run, shop):
    case = {"arguments": {"id": "1"}}
    shop["tools"]["get"]["tests"] = [{"name": "good", "expect": "run", **case}]
    shop["tools"]["cancel"]["tests"] = [{"name": "bad", "expect": "absent", **case}]
    apply(run, shop)
    assert run("test get --json").json["items"][0]["passed"] is True
    shown = run("test", code=1).out
    assert all(words in shown for words in ("pass  get: good", "FAIL  cancel: bad", "1 passed, 1 failed"))


def test_history_shows_a_calls_tree_and_logs(run, shop):
    source = "console.log('looking'); return tools.get({id: '1'})"
    shop["tools"]["inner"] = {"code": {"source": source, "tools": ["get"]}}
    shop["tools"]["outer"] = {
        "code": {"source": "console.log('hi'); return tools.inner({})", "tools": ["inner"]}
    }
    apply(run, shop)
    shown = run(f"calls {run('call outer --json').json['id']}").out
    assert "Logs\n  hi" in shown
    assert re.search(r"\n  └─ inner succeeded.*\n     └─ get succeeded, miss \(cold\)", shown)


def test_the_list_of_tools_says_which_may_write(run, shop):
    shop["tools"]["tidy"] = {"code": {"source": "return tools.cancel({id: '1'});", "tools": ["cancel"]}}
    apply(run, shop)
    assert re.search(r"cancel +http +writes.*\nme +http +reads.*\ntidy +code +may write", run("tools").out)


def test_history_and_stats_count_what_happened(run):
    for tool in ("get", "get", "get", "cancel", "get"):
        run(f"call {tool} id=1")
    assert [call["tool"] for call in run("calls -n 2 --json").json["items"]] == ["get", "cancel"]
    assert len(run("calls --cache hit").out.splitlines()) == 3
    assert "miss (invalidated by cancel)" in run("calls --tool get").out
    shown = run("stats").out
    assert re.search(r"get +4 +0 +2 +50%", shown)
    assert "Invalidated by: cancel 1" in shown


def test_the_history_fits_a_terminal_and_keeps_its_ids_whole(run, monkeypatch):
    ids = [run(f"call {tool} id=1 --json").json["id"] for tool in ("get", "cancel", "get")]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    lines = re.sub(r"\x1b\[[\d;]*m", "", run("calls").out).splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == ["ID", *reversed(ids)]
    assert max(map(len, lines)) <= 80


def test_control_codes_and_markup_reach_the_terminal_as_text(run, shop, upstream):
    upstream.on("/orders/1", {HOSTILE: HOSTILE})
    upstream.on("/orders/2", Reply(HOSTILE.encode(), 500, {"Content-Type": "text/plain; charset=utf-8"}))
    shop["caches"]["orders"]["description"] = HOSTILE
    shop["tools"]["log"] = {"code": {"source": "console.log(args.text)"}, "parameters": {"type": "object"}}
    run.write(shop)
    runs = [run("diff"), run("apply"), run("caches"), run("export"), run("call get id=1")]
    runs.append(run("call get id=2", code=1))
    runs.append(run("calls " + run(f"call log 'text={HOSTILE}' --json").json["id"]))
    for ran in runs:
        assert not re.search("[\x1b\x07\x9b]", ran.out + ran.err)
    assert all("[bold red]x[/] :smile:" in ran.out + ran.err for ran in runs if ran is not runs[1])
    assert runs[4].json == {HOSTILE: HOSTILE}


def test_a_long_number_keeps_its_digits(run, shop, upstream):
    digits = "12.123456789012345678"
    upstream.on("/pay", lambda request: Reply(request.body))
    http = {"method": "POST", "url": f"{upstream.url}/pay"}
    shop["tools"]["pay"] = {"parameters": {"type": "object"}, "http": http, "writes": []}
    apply(run, shop)

    assert [digits in run(f"call pay amount:={digits} {option}").out for option in ("", "--json")] == [
        True,
        True,
    ]
