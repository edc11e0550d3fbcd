"""The README's and the API page's examples, and every link in the manual."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.local import eventually, serving
from tests.support.manual import DOCS, blocks
from tests.support.prerequisites import require
from toolstash.definitions.files import read_agent_file

ROOT = DOCS.parent
README, API = (ROOT / "README.md").read_text(), (DOCS / "api.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", README))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_a_new_user_gets_a_miss_and_then_a_hit_from_the_command_line_and_from_curl(tmp_path):
    require("curl")
    init, serve = blocks((DOCS / "cli.md").read_text(), "sh")[0].splitlines()
    calls = [re.search(r"`(toolstash call shipping_quote .*?)`", README)[1]] * 2
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
    }

    def shell(script):
        ran = subprocess.run(
            script, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran

    shell(init)
    with serving(tmp_path, *shlex.split(serve)[1:]) as dev:
        export = eventually(lambda: re.search(r"export TOOLSTASH_.*", dev.stdout() + dev.stderr()), 90)[0]
        first, second = (shell(f"{export}\n{call}").stderr for call in calls)
        curl, turn = blocks(API, "sh")
        replies = [json.loads(shell(f"{export}\n{curl}").stdout) for _ in range(2)]
        items = json.loads(shell(f"{export}\n{turn}").stdout)["items"]

    assert [call["status"] for call in items] == ["succeeded"] * 2
    assert ("miss" in first, "hit" in second) == (True, True)
    shown = json.loads(blocks(API, "json")[0])
    assert [reply["cache"]["status"] for reply in replies] == ["miss", shown["cache"]["status"]]
    assert (list(replies[1]), list(replies[1]["cache"])) == (list(shown), list(shown["cache"]))
    assert replies[1]["result"]["cents"] == shown["result"]["cents"]


def test_the_readmes_agent_does_what_it_says(stack, upstream, tmp_path):
    file = tmp_path / "agent.yaml"
    file.write_text(blocks(README, "yaml")[0].replace("https://api.shop.example", upstream.url))
    stack.apply(**read_agent_file(file).document | {"agent": stack.agent})
    stack.set_secret("shop_token", "a-token-for-the-shop", account="default")

    def look_up(order):
        return stack.call("get_order", {"order_id": order}, person="user-1")["cache"]["status"]

    assert [look_up("1"), look_up("2"), look_up("1")] == ["miss", "miss", "hit"]
    asked = stack.call("cancel_order", {"order_id": "1"}, person="user-2")
    stack.admin("POST", f"/calls/{asked['id']}/approve")
    assert [look_up("1"), look_up("2")] == ["miss", "hit"]
    assert {seen.headers["Authorization"] for seen in upstream.requests} == {"Bearer a-token-for-the-shop"}
