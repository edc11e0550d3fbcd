"""The agent of docs/webhooks.md, with a real Gitea that signs and sends the deliveries."""

import pytest

from tests.support.local import eventually
from tests.support.manual import blocks, page
from toolstash.testing import local_gateway

SECRET = "a-made-up-hook-secret"


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as running:
        yield running


@pytest.mark.parametrize("content_type", ["json", "form"])
def test_an_issue_that_is_edited_in_gitea_misses(gitea, gateway, tmp_path, content_type):
    owner, token = gitea.new_user()
    repository = gitea.new_repository(owner, issues=2)
    file = tmp_path / "agent.yaml"
    file.write_text(blocks(page("webhooks.md"), "yaml")[0].replace("https://git.example", gitea.url))
    gateway.apply(file, {"token": token, "hook_secret": SECRET})
    client = gateway.client()

    def get(number):
        arguments = {"owner": owner, "repo": repository.partition("/")[2], "number": number}
        call = client.call("get_issue", arguments).raw
        return call["cache"]["reason"] or "hit", call["result"]["title"]

    assert [get(1), get(2), get(1)] == [("cold", "Issue 1"), ("cold", "Issue 2"), ("hit", "Issue 1")]
    url = f"{gateway.url}/v1/agents/issues/webhooks/gitea?environment=production"
    config = {"url": url, "content_type": content_type, "secret": SECRET}
    hook = {"type": "gitea", "active": True, "events": ["issues"], "config": config}
    gitea.request("POST", f"/repos/{repository}/hooks", hook, token=token)
    gitea.request("PATCH", f"/repos/{repository}/issues/1", {"title": "Renamed"}, token=token)

    assert eventually(lambda: (seen := get(1))[0] != "hit" and seen) == ("invalidated", "Renamed")
    assert get(2) == ("hit", "Issue 2")
