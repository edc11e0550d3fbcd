"""docs/walkthrough.md, from its own code blocks, against a real Gitea."""

import re
import runpy
import shlex
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.infra.projects import Project
from tests.support.local import eventually, serving
from tests.support.manual import blocks, page
from tests.support.ministack import MiniStack
from tests.support.terminal import Terminal
from toolstash.testing import local_gateway

WALKTHROUGH = page("walkthrough.md")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@pytest.fixture
def text(gitea, monkeypatch):
    """The page, about a new repository of the tests' Gitea."""
    owner, token = gitea.new_user()
    repo = gitea.new_repository(owner, issues=2).partition("/")[2]
    monkeypatch.setenv("GITEA_TOKEN", token)
    text = WALKTHROUGH.replace("http://127.0.0.1:3000", gitea.url).replace("$GITEA_TOKEN", token)
    return text.replace("acme", owner).replace("shop", repo).replace("\\\n", "")


def follow(run, dev, session):
    """Each command must succeed and print what is shown, where `…` stands for anything."""
    for step in session.split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        program, _, arguments = command.partition(" ")
        if program == "python":
            runpy.run_path(arguments)
            continue
        applies = applied_by(dev)
        ran = run(arguments)
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("…"))
        # One hit in fifty is verified.
        printed = (ran.out + ran.err).strip().replace("miss (verify, same)", "hit")
        if not re.fullmatch(pattern, printed, re.DOTALL):
            pytest.fail(f"$ {command}\n{printed}")
        if "--write" in arguments:
            wait_for_apply(dev, applies)


def applied_by(dev):
    return dev.stderr().count("Applied agent.yaml")


def wait_for_apply(dev, before):
    eventually(lambda: applied_by(dev) > before)


def test_from_an_import_in_shadow_to_checked_reuse_on_another_gateway(run, text, tmp_path):
    start, _, after_deploying = (block.splitlines() for block in blocks(text, "sh"))
    in_shadow, advice, reusing, checks = blocks(text, "console")
    variable, token, serve = re.fullmatch(r"(\w+)=(\S+) toolstash (.*)", start[1]).groups()
    file = Path("agent.yaml")

    run(start[0].removeprefix("toolstash "))
    Path("traffic.py").write_text(blocks(text, "python")[0])
    with serving(tmp_path, *shlex.split(serve), "--json", **{variable: token}) as dev:
        run.use(dev.url, dev.key)
        follow(run, dev, in_shadow + advice + reusing)
        assert "warning" not in dev.stderr()

        applies = applied_by(dev)
        file.write_text(file.read_text().partition("\ntools:")[0] + "\n" + blocks(text, "yaml")[0])
        wait_for_apply(dev, applies)
        follow(run, dev, checks)
        assert re.search(r'"check": ?"different"', dev.stderr())

    with local_gateway() as deployed:
        run.use(deployed.url, deployed.admin_key)
        *_, made = [run(command.removeprefix("toolstash ")) for command in after_deploying]
        run.use(deployed.url, made.out.strip())
        call = re.search(r"toolstash (call issueGetIssue .*)", reusing)[1]
        call += " --agent gitea --account a --person p --json"
        first, second = run(call).json, run(call).json

    assert (first["result"]["title"], first["cache"]["reason"]) == ("Renamed", "cold")
    assert second["cache"]["status"] == "hit" or second["cache"]["check"] == "same"


def test_the_commands_that_deploy_are_those_of_the_deploy_tests():
    ran = []
    aws = Mock(cdk=lambda verb, *_, **__: ran.append(f"npx aws-cdk {verb}"))
    project = Project(aws, None, None)
    project.toolstash = lambda *words: ran.append(shlex.join(["toolstash", *words]))

    MiniStack.bootstrap(aws)
    project.deploy_starter("toolstash")

    bootstrap, init, *rest = ran
    assert blocks(WALKTHROUGH, "sh")[1].splitlines() == [init, bootstrap, *rest, "toolstash doctor"]
