"""The examples in docs/agent-file.md, docs/cli.md and --help."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from tests.support.manual import blocks, page
from tests.support.terminal import Terminal
from toolstash.cli import app
from toolstash.definitions.model_schemas import schema_of
from toolstash.definitions.models import AgentDefinition
from toolstash.testing import local_gateway

AGENT_FILE, CLI = page("agent-file.md"), page("cli.md")
ROOT = typer.main.get_command(app)


def commands(group=ROOT, prefix=""):
    for name, command in getattr(group, "commands", {}).items():
        yield prefix + name, command
        yield from commands(command, f"{prefix}{name} ")


def examples(text):
    return re.findall(r"^ *(?:Example: )?toolstash (.*?)(?:  .*| [<>] .*)?$", text, re.MULTILINE)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("text", blocks(AGENT_FILE, "yaml")[:-1], ids=lambda text: text.split()[1])
def test_the_agent_files_pass_a_strict_check(run, text):
    Path("agent.yaml").write_text(text)
    assert "is valid" in run("check --strict").out


def test_the_faulty_file_gets_the_finding_shown(run):
    Path("agent.yaml").write_text(blocks(AGENT_FILE, "yaml")[-1])
    assert [run("check", code=1).err] == blocks(AGENT_FILE, "text")


def test_every_field_is_documented():
    schema = schema_of(AgentDefinition)
    fields = {field for model in (schema, *schema["$defs"].values()) for field in model.get("properties", ())}
    assert fields - set(re.findall(r"[`.{](\w+)(?=[`:])", AGENT_FILE)) == set()


def test_every_command_is_documented_and_has_an_example():
    for name, command in commands():
        assert f"`{name.removesuffix(' list')}" in CLI
        assert examples(command.help), name


HELP = "\n".join([ROOT.help, *(command.help for _, command in commands())])


@pytest.mark.parametrize("line", sorted({*examples("".join(blocks(CLI, "sh"))), *examples(HELP)}))
def test_an_example_is_a_command_line_that_parses(line):
    command, words = ROOT, shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0) if words else "list"]
    assert command.make_context(line, words).args == []


def test_the_first_steps_go_as_shown(run):
    run("init")
    [steps] = blocks(CLI, "console")
    with local_gateway("agent.yaml") as gateway:
        run.use(gateway.url, gateway.admin_key)
        for step in steps.split("$ toolstash ")[1:]:
            command, _, shown = step.partition("\n")
            ran = run(command)
            assert re.fullmatch(".+".join(map(re.escape, shown.split("…"))), ran.out + ran.err, re.DOTALL), (
                ran
            )
