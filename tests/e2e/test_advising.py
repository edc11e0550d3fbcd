"""`toolstash backtest` and `toolstash advise`, against the real handlers and a real Gitea."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.manual import blocks, page
from tests.support.terminal import Terminal
from toolstash.client import AdminClient
from toolstash.definitions.files import read_agent_file
from toolstash.testing import local_gateway

AGENT = """\
# Our shop.
agent: {name}
include: [shop.tools.yaml]

tools:
  # Looked up all day.
  get_order:
    http: {{url: "{url}/orders/{{id}}"}}  # version 1
    parameters: &order {{type: object, properties: {{id: {{type: string}}}}, required: [id]}}

  mail:
    http: {{method: POST, url: "{url}/mail"}}
    read_only: false
    parameters: *order
"""


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.fixture
def run(gateway, tmp_path, monkeypatch, capsys):
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    terminal.use(gateway.url, gateway.admin_key)
    terminal.agent = f"agent_{uuid4().hex[:8]}"
    monkeypatch.setenv("TOOLSTASH_AGENT", terminal.agent)
    return terminal


def call(run, tool, **arguments):
    return run(f"call {tool} '{json.dumps(arguments)}' --json").json


def test_advice_is_written_into_the_users_own_file_and_applied_by_nobody(run, gateway, upstream):
    upstream.on("/", "same")
    upstream.on("/clock", lambda _: len(upstream.requests))
    text = AGENT.format(name=run.agent, url=upstream.url)
    Path("agent.yaml").write_text(text)
    shadow = {"reuse": {"ttl": 600, "mode": "shadow"}}
    included = {name: {"http": {"url": f"{upstream.url}/{name}"}, **shadow} for name in ("stock", "clock")}
    run.write({"tools": included}, "shop.tools.yaml")
    generated = Path("shop.tools.yaml").read_text()
    run("apply")
    assert "Too little history" in run("advise").out
    for _ in range(4):
        for tool, arguments in (("get_order", {"id": "A"}), ("stock", {}), ("clock", {}), ("clock", {})):
            call(run, tool, **arguments)
        call(run, "mail", id="B")

    assert run("backtest --json --exit-code", code=1).json["tools"]["clock"]["wrong"] == 4
    advice = run("advise --json").json
    assert Path("agent.yaml").read_text() == text
    with AdminClient(gateway.url, gateway.admin_key) as admin:
        assert admin.advise(run.agent) == advice
        assert admin.backtest(run.agent, advice["definition"])["total"] == advice["backtest"]["total"]
    shown = run("advise --write")

    assert "differed every time" in shown.out
    assert "not proof" in shown.out
    assert read_agent_file("agent.yaml").document == advice["definition"]
    assert advice["definition"]["tools"]["stock"]["reuse"] == {"ttl": 600, "verify": 0.02}
    assert "reuse" not in advice["definition"]["tools"]["clock"]
    written = iter(Path("agent.yaml").read_text().splitlines())
    assert all(line in written for line in text.splitlines())
    assert Path("shop.tools.yaml").read_text() == generated
    run("check --strict")
    run("diff --exit-code", code=3)
    total = run("backtest agent.yaml --json --exit-code").json["total"]
    assert (total, total["hits"]) == (advice["backtest"]["total"], 6)
    assert "nothing to propose" in run("advise --write").out


def test_on_gitea_verify_catches_two_missing_records_and_advice_names_them(run, gitea):
    user, token = gitea.new_user()
    repo = gitea.new_repository(user, issues=2).partition("/")[2]
    issues = f"{gitea.api}/repos/{user}/{{repo}}/issues"

    def tool(method, path, *names, **settings):
        parameters = {"type": "object", "properties": {name: {} for name in names}, "required": list(names)}
        http = {"method": method, "url": issues + path, "headers": {"Authorization": "token ${secret:token}"}}
        return {"parameters": parameters, "http": http, **settings}

    reuse, issue = {"ttl": 600, "verify": 1}, "issue:{repo}:{index}"
    comments = "comments:{repo}:{index}"
    tools = {
        "list_issues": tool("GET", "", "repo", reuse=reuse, reads=["issues:{repo}"], select="[].title"),
        "get_issue": tool("GET", "/{index}", "repo", "index", reuse=reuse, reads=[issue]),
        "edit_issue": tool("PATCH", "/{index}", "repo", "index", "title", writes=[issue]),
        "add_comment": tool("POST", "/{index}/comments", "repo", "index", "body", writes=[comments]),
    }
    run.write({"agent": run.agent, "secrets": {"token": {}}, "tools": tools}, "agent.json")
    run("apply agent.json")
    run("secrets set token", stdin=token.encode())

    def checks(text):
        call(run, "list_issues", repo=repo)
        call(run, "edit_issue", repo=repo, index=1, title=text)
        listed = call(run, "list_issues", repo=repo)
        call(run, "get_issue", repo=repo, index=1)
        call(run, "add_comment", repo=repo, index=1, body=text)
        got = call(run, "get_issue", repo=repo, index=1)
        return [each["cache"].get("check") or each["cache"]["reason"] for each in (listed, got)]

    assert checks("first") == ["different", "different"]
    advice = run("advise agent.json --json").json
    missing = {each["tool"]: each["records"] for each in advice["contradictions"]}
    assert missing == {"edit_issue": ["issues:{repo}"], "add_comment": [issue]}
    assert (advice["before"]["total"]["wrong"], advice["backtest"]["total"]["wrong"]) == (2, 0)
    [documented] = [each for each in blocks(page("checking.md"), "text") if "contradicts" in each]
    assert documented.rstrip() in run("advise agent.json --write").out
    run("apply agent.json")
    assert checks("second") == ["invalidated", "invalidated"]
