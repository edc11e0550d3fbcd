"""The README's first commands and the examples in docs/importing.md, against a real Gitea."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.local import serving
from tests.support.manual import DOCS, blocks, page
from tests.support.terminal import Terminal
from toolstash.testing import local_gateway

README = (DOCS.parent / "README.md").read_text()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@pytest.fixture
def repository(gitea):
    """Its owner's token, and the arguments that name it."""
    owner, token = gitea.new_user()
    return token, dict(zip(("owner", "repo"), gitea.new_repository(owner, issues=3).split("/"), strict=True))


def import_as_shown(run, gitea, text):
    [command] = re.findall(r"^toolstash (import openapi http://127.*)", text, re.MULTILINE)
    run(command.replace("http://127.0.0.1:3000", gitea.url))


def test_from_an_empty_folder_a_list_misses_hits_and_is_fresh_after_a_create(
    run, gitea, repository, tmp_path
):
    token, names = repository
    import_as_shown(run, gitea, README)
    [(variable, serve)] = re.findall(r"^(\w+)=\S+ toolstash (dev .*)", README, re.MULTILINE)
    calls = re.findall(r"^toolstash (call issue.*?) +# (\w+)", README, re.MULTILINE)
    with serving(tmp_path, *shlex.split(serve), "--json", **{variable: token}) as dev:
        run.use(dev.url, dev.key)
        place = "owner={owner} repo={repo}".format(**names)
        replies = [run(f"{call.replace('owner=acme repo=shop', place)} --json").json for call, _ in calls]

    assert [reply["cache"]["status"] for reply in replies] == ["miss", "hit", "bypass", "miss"]
    assert [comment for _, comment in calls] == ["miss", "hit", "write", "miss"]
    assert [len(replies[index]["result"]) for index in (0, 1, 3)] == [3, 3, 4]


def test_the_manuals_settings_lie_over_the_imported_tools_and_a_file_is_uploaded(run, gitea, repository):
    token, names = repository
    import_as_shown(run, gitea, page("importing.md"))
    Path("agent.yaml").write_text(
        blocks(page("importing.md"), "yaml")[0].replace("http://127.0.0.1:3000", gitea.url)
    )
    with local_gateway("agent.yaml", {"gitea_token": token}) as gateway:
        client = gateway.client()
        listed = client.call("issueListIssues", names | {"limit": 2}).result
        file = {"attachment": {"name": "note.txt", "text": "Größe"}, "index": 1}
        attached = client.call("issueCreateIssueAttachment", names | file).result
        client.call("issueEditIssue", names | {"index": 1, "state": "closed"})
        issue = client.call("issueGetIssue", names | {"index": 1}).result

    assert listed == [{"number": number, "title": f"Issue {number}"} for number in (3, 2, 1)]
    assert (attached["name"], attached["size"]) == ("note.txt", len("Größe".encode()))
    assert (issue["state"], issue["title"]) == ("closed", "Issue 1")
