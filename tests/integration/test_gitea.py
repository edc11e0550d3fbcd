"""The handlers against a real API that others wrote, with a token for each person."""

import base64
from types import SimpleNamespace

import pytest

from tests.support.tools import served

ISSUES = "/repos/{+repo}/issues"
OWNER = {"account": "first", "person": "owner"}
COLLABORATOR = {"account": "second", "person": "collaborator"}
OUTSIDER = {"account": "first", "person": "outsider"}


def tool(http, *arguments, **settings):
    parameters = {"type": "object", "properties": {name: {} for name in ("repo", *arguments)}}
    return {"parameters": parameters, "http": {"upstream": "gitea", **http}, **settings}


def listing(http, *arguments):
    return tool(http, *arguments, select="[].title", reuse={"ttl": 300}, reads=["issues:{repo}"])


TOOLS = {
    "all_issues": listing({"url": ISSUES, "paginate": {"next": "link"}}),
    "some_issues": listing({"url": ISSUES}, "page"),
    "count_issues": tool({"url": ISSUES, "response_headers": ["X-Total-Count"]}, select="headers"),
    "open_issue": tool({"method": "POST", "url": ISSUES}, "title", writes=["issues:{repo}"]),
    "attach": tool(
        {"method": "POST", "url": ISSUES + "/1/assets", "multipart": {"attachment": "{file}"}},
        "file",
        writes=[],
    ),
    "render": tool({"method": "POST", "url": "/markdown/raw", "text": "{text}"}, "text", read_only=True),
}


@pytest.fixture(scope="module")
def site(gitea):
    (owner, _), (collaborator, _), _ = users = [gitea.new_user() for _ in range(3)]
    return SimpleNamespace(
        tokens=[token for _, token in users],
        new_repository=lambda issues: gitea.new_repository(
            owner, collaborators=[collaborator], issues=issues
        ),
    )


@pytest.fixture(autouse=True)
def agent(stack, gitea, site):
    stack.apply(
        environments={"production": {"gitea": gitea.url}},
        secrets={"token": {"per": "person"}},
        upstreams={
            "gitea": {"url": "${var:gitea}/api/v1", "headers": {"Authorization": "token ${secret:token}"}}
        },
        tools=TOOLS,
    )
    for scope, token in zip((OWNER, COLLABORATOR, OUTSIDER), site.tokens, strict=True):
        stack.set_secret("token", token, **scope)


def test_all_35_issues_come_back_or_the_rest_is_named(stack, site):
    repo = {"repo": site.new_repository(35)}
    titles = sorted(f"Issue {number}" for number in range(1, 36))
    whole, first = stack.call("all_issues", repo, **OWNER), stack.call("some_issues", repo, **OWNER)
    rest = stack.call("some_issues", repo | first["next_page"], **OWNER)

    assert (sorted(whole["result"]), "next_page" in whole) == (titles, False)
    assert (len(first["result"]), first["next_page"]) == (30, {"page": "2"})
    assert sorted(first["result"] + rest["result"]) == titles
    assert stack.call("count_issues", repo, **OWNER)["result"] == {"X-Total-Count": "35"}


def test_each_person_sees_what_their_own_token_may(stack, site):
    repo = {"repo": site.new_repository(1)}

    assert stack.call("all_issues", repo, **OWNER)["result"] == ["Issue 1"]
    assert stack.call("all_issues", repo, **OUTSIDER)["error"]["status"] == 404


def test_a_write_by_one_account_is_seen_by_another(stack, site):
    repo = {"repo": site.new_repository(1)}
    stack.call("all_issues", repo, **OWNER)
    assert served(stack.call("all_issues", repo, **OWNER)) == "hit"

    assert stack.call("open_issue", repo | {"title": "Zoë's"}, **COLLABORATOR)["status"] == "succeeded"
    assert sorted(stack.call("all_issues", repo, **OWNER)["result"]) == ["Issue 1", "Zoë's"]


def test_it_takes_our_multipart_and_our_text(stack, site):
    file = {"name": "café.txt", "base64": base64.b64encode(b"12345").decode()}
    attached = stack.call("attach", {"repo": site.new_repository(1), "file": file}, **OWNER)["result"]

    assert (attached["name"], attached["size"]) == ("café.txt", 5)
    assert "<em>é</em>" in stack.call("render", {"text": "*é*"}, **OWNER)["result"]
