"""A page that opens with an agent file and a session at the terminal does as it shows."""

import re
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.manual import blocks, page
from tests.support.terminal import Terminal
from toolstash.testing import local_gateway


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def folder_url(tmp_path):
    """What a page's `python -m http.server` serves, on a free port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def follow(run, session):
    """Each command must succeed and print what is shown, where `…` stands for anything."""
    for step in session.split("$ ")[1:]:
        command, _, shown = step.partition("\n")
        if not command.startswith("toolstash "):
            subprocess.run(command, shell=True, check=True)
            continue
        ran = run(command.removeprefix("toolstash "))
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("…"))
        assert re.fullmatch(pattern, (ran.out + ran.err).strip(), re.DOTALL), ran


@pytest.mark.parametrize(
    "name", ["agent-file.md", "tools.md", "credentials.md", "checking.md", "statements.md"]
)
def test_the_opening_session_goes_as_shown(run, folder_url, name):
    opening = page(name).partition("\n## ")[0].replace("http://127.0.0.1:8000", folder_url)
    for command in re.findall(r"^echo .*", opening, re.MULTILINE):
        subprocess.run(command, shell=True, check=True)
    Path("agent.yaml").write_text(blocks(opening, "yaml")[0])
    with local_gateway("agent.yaml") as gateway:
        run.use(gateway.url, gateway.admin_key)
        follow(run, blocks(opening, "console")[0])
