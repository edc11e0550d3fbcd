"""`init --stack`, and how `login --stack` finds a gateway. test_deploy.py uses both on deployed stacks."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.terminal import Terminal
from tests.support.upstream import Reply
from toolstash.local.aws import fake_aws_environment


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


def app_command(folder="."):
    return shlex.split(json.loads(Path(folder, "cdk.json").read_text())["app"])


def test_init_writes_an_app_that_runs_on_the_python_which_has_toolstash(run):
    assert "cd gateway" in run("init gateway/agent.yaml --stack").out
    assert {path.name for path in Path("gateway").iterdir()} == {
        "agent.yaml",
        "agent.schema.json",
        "app.py",
        "cdk.json",
    }
    assert app_command("gateway") == [sys.executable, "app.py"]


def test_a_python_inside_the_project_is_named_relative_to_it(run, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(Path("my env/bin/python").absolute()))
    run("init --stack")
    assert app_command() == ["my env/bin/python", "app.py"]


def test_a_stack_is_added_beside_an_agent_file_that_exists(run):
    Path("agent.yaml").write_text("mine")
    run("init --stack")
    assert (Path("agent.yaml").read_text(), Path("app.py").exists()) == ("mine", True)


@pytest.mark.parametrize("name", ["app.py", "cdk.json"])
def test_another_app_is_left_alone(run, name):
    Path(name).write_text("mine")
    assert f"{name} exists already" in run("init --stack", code=1).err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: "mine"}


@pytest.fixture
def stacks(run, upstream, monkeypatch):
    """A stand-in for CloudFormation and Lambda. Holds outputs by stack; `Shop/web` is nested in `Shop`."""
    for name, value in fake_aws_environment(upstream.url).items():
        monkeypatch.setenv(name, value)
    stacks = {}

    def describe(name):
        outputs = "".join(
            f"<member><OutputKey>{key}</OutputKey><OutputValue>{value}</OutputValue></member>"
            for key, value in stacks[name].items()
        )
        root = f"<RootId>{name.partition('/')[0]}</RootId>" if "/" in name else ""
        return f"<member><StackId>{name}</StackId>{root}<Outputs>{outputs}</Outputs></member>"

    def answer(seen):
        found = "".join(describe(name) for name in stacks if seen.form.get("StackName", name) == name)
        result = f"<DescribeStacksResult><Stacks>{found}</Stacks></DescribeStacksResult>"
        return Reply(f"<Response>{result}</Response>".encode())

    upstream.on("/", answer)
    upstream.on("/2015-03-31/functions/", {"id": "1", "key": "first-key"})
    return stacks


def outputs_of(construct):
    name = construct.lower()
    return {
        f"{construct}Url0A1B2C3D": f"https://{name}.example",
        f"{construct}AdminFunction4E5F6A7B": f"{name}-admin",
    }


def test_login_finds_the_construct_among_a_stacks_own_outputs(run, stacks, upstream):
    stacks["Shop"] = {"Url": "https://shop.example", **outputs_of("Tools")}
    assert run("login --stack Shop --json").json == {"url": "https://tools.example"}
    assert upstream.seen("/2015-03-31/functions/tools-admin/")


def test_login_looks_into_nested_stacks(run, stacks):
    stacks |= {"Shop": {}, "Shop/tools": outputs_of("Tools"), "Other/tools": outputs_of("Other")}
    assert run("login --stack Shop --json").json == {"url": "https://tools.example"}


def test_login_asks_which_of_two_gateways(run, stacks, upstream):
    stacks["Shop"] = outputs_of("Tools") | outputs_of("Staging")
    for options in ("", "--gateway other"):
        assert "--gateway: staging, tools." in run(f"login --stack Shop {options}", code=1).err
    assert upstream.seen("/2015") == []
    assert run("login --stack Shop --gateway staging --json").json == {"url": "https://staging.example"}
