"""A page that opens with an agent file and a session at the terminal does as it shows."""

import re
from pathlib import Path

import pytest

from tests.support.manual import blocks, page
from tests.support.terminal import Terminal
from toolstash.testing import local_gateway


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


def follow(run, session):
    """Each command must succeed and print what is shown, where `…` stands for anything."""
    for step in session.split("$ toolstash ")[1:]:
        command, _, shown = step.partition("\n")
        ran = run(command)
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("…"))
        assert re.fullmatch(pattern, (ran.out + ran.err).strip(), re.DOTALL), ran


@pytest.mark.parametrize("name", ["agent-file.md"])
def test_the_opening_session_goes_as_shown(run, name):
    Path("agent.yaml").write_text(blocks(page(name), "yaml")[0])
    with local_gateway("agent.yaml") as gateway:
        run.use(gateway.url, gateway.admin_key)
        follow(run, blocks(page(name), "console")[0])
