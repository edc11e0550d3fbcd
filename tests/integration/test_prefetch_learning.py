"""From the history to a `prefetch` rule: advice and previews, through the handlers and on a real Gitea."""

import json

import pytest

from tests.support.tools import read, served, write

EACH = {"tool": "get", "arguments": "result.items[].{id: id}"}


@pytest.fixture
def apply(stack, upstream):
    """`list` gives far more than the history keeps of a result, with the IDs at its end."""

    def listing(request):
        items = [{"id": f"{request.json['id']}-{number}", "text": "x" * 500} for number in range(3)]
        return {"preface": "y" * 5_000, "items": items}

    def apply(**settings):
        tools = {"list": write(upstream, "/list", read_only=True, **settings), "get": read(upstream, "/get")}
        stack.apply(tools=tools | {"write": write(upstream)})

    upstream.on("/list", listing)
    stack.runs_worker = False
    yield apply
    stack.sweep("lock#")


def browse(stack, opened=(0, 1)):
    for person in ("ann", "bob", "cy", "dee"):
        stack.call("list", {"id": person}, person=person)
        while stack.worker_events:
            stack.run_worker(stack.worker_events.pop())
        for number in opened:
            stack.call("get", {"id": f"{person}-{number}"}, person=person)


def advise(stack):
    return stack.admin("POST", "/advice", {}).json


def preview(stack, **rule):
    return stack.admin("POST", "/tools/list/prefetch/preview", {"rule": EACH | rule})


def test_a_rule_is_learnt_from_results_that_the_history_cuts(stack, apply):
    apply()
    browse(stack)
    assert advise(stack)["definition"]["tools"]["list"]["prefetch"] == [EACH | {"max": 2}]
    [call, *_] = stack.admin("GET", "/calls?tool=list").json["items"]
    assert "skeleton" not in stack.admin("GET", f"/calls/{call['id']}").json


@pytest.mark.parametrize(
    ("padding", "select", "place"), [(0, None, "result.result"), (5_000, "result", "result")]
)
def test_json_that_came_as_text_is_learnt_from_and_fetched_after(
    stack, upstream, apply, padding, select, place
):
    """As MCP servers send it: bare, or in FastMCP's wrapping."""

    def text_for(person):
        return json.dumps({"preface": "y" * padding, "items": [{"id": f"{person}-{n}"} for n in range(2)]})

    upstream.on("/list", lambda request: {"result": text_for(request.json["id"])})
    apply(select=select)
    browse(stack)
    [rule] = advise(stack)["definition"]["tools"]["list"]["prefetch"]
    assert rule["arguments"] == f"{place}.items[].{{id: id}}"

    apply(select=select, prefetch=[rule])
    result = stack.call("list", {"id": "eve"})["result"]
    assert result == (text_for("eve") if select else {"result": text_for("eve")})
    stack.run_worker(stack.worker_events.pop())
    assert stack.call("get", {"id": "eve-1"})["cache"]["prefetched"]


def test_text_that_is_too_deep_to_be_a_result_stays_text(stack, upstream, apply):
    text = "[" * 900 + "0.12345678901234567890123" + "]" * 900 + " " * 4_000
    upstream.on("/list", {"result": text})
    apply(prefetch=[EACH])
    assert stack.call("list", {"id": "a"})["result"] == {"result": text}
    assert preview(stack).json["result"] is None


@pytest.mark.parametrize("setting", [{"history": "summary"}, {"hide_output": True}])
def test_nothing_is_kept_for_it_that_the_history_may_not_keep(stack, apply, setting):
    apply(**setting)
    browse(stack, opened=())
    assert "ann-0" not in stack.admin("GET", "/traces?results=true").text + preview(stack).text
    browse(stack)
    assert "prefetch" not in advise(stack)["definition"]["tools"]["list"]


@pytest.mark.parametrize("setting", [{}, {"history": "summary"}])
def test_a_rule_that_is_not_used_is_to_go(stack, apply, setting):
    apply(prefetch=[EACH], **setting)
    browse(stack, opened=())
    [proposal] = advise(stack)["proposals"]
    assert proposal["changes"] == [{"path": ["tools", "list", "prefetch"], "value": None}]


def test_a_backtest_of_the_applied_rule_agrees_with_what_happened(stack, apply):
    apply(prefetch=[EACH])
    browse(stack, opened=(0, 1, 1))
    names = ("hits", "prefetched", "prefetches_used")
    counted, replayed = stack.admin("GET", "/stats").json, stack.admin("POST", "/backtest", {}).json
    assert (
        [counted["total"][name] for name in names]
        == [replayed["total"][name] for name in names]
        == [12, 12, 8]
    )
    assert advise(stack)["proposals"] == []


def test_a_preview_shows_the_calls_and_makes_none(stack, upstream, apply):
    apply(reuse={})
    assert "Call it first" in preview(stack).json["detail"]
    stack.call("list", {"id": "a"})
    hit = stack.call("list", {"id": "a"})
    found = preview(stack, max=2, **{"with": "{of: arguments.id}"}).json
    assert (found["call"], found["truncated"], len(upstream.requests)) == (hit["id"], True, 1)
    assert found["items"] == [
        {"arguments": {"of": "a", "id": each}, "problem": None} for each in ("a-0", "a-1")
    ]
    assert preview(stack, tool="write").json["items"][0]["problem"] == "this call is a write"
    for wrong in ({"arguments": "result.items[].id"}, {"arguments": "result["}, {"tool": "gone"}):
        assert preview(stack, **wrong).status == 422


def test_on_gitea_advice_finds_list_issues_then_get_each(stack, gitea):
    names = ["issueListIssues", "issueGetIssue"]
    stack.apply(tools={})
    imported = stack.admin(
        "POST", "/import", {"kind": "openapi", "as": "gitea", "source": gitea.swagger_url, "only": names}
    )
    assert imported.status == 200, imported.text
    owner, token = gitea.new_user()
    stack.set_secret("gitea_token", token)

    def triage(person):
        repo = {"owner": owner, "repo": gitea.new_repository(owner, issues=4).partition("/")[2]}
        issues = stack.call("issueListIssues", repo, person=person)["result"]
        stack.finish_started()
        return [
            stack.call("issueGetIssue", repo | {"index": each["number"]}, person=person) for each in issues
        ]

    for person in ("ann", "bob", "cy"):
        triage(person)
    definition = advise(stack)["definition"]
    assert definition["tools"]["issueListIssues"]["prefetch"] == [
        {
            "tool": "issueGetIssue",
            "arguments": "result[].{index: number}",
            "with": "{owner: arguments.owner, repo: arguments.repo}",
        }
    ]
    assert stack.admin("PUT", "", definition).status == 200
    # Advice has 2% of the hits checked.
    opened = [(served(call) in ("hit", "verify"), call["result"]["title"]) for call in triage("dee")]
    assert opened == [(True, f"Issue {number}") for number in (4, 3, 2, 1)]
