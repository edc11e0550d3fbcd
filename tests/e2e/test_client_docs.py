"""Runs the examples in the pages on the local server and the Python client."""

import os
import subprocess
import sys

import pytest

from tests.support.local import serving
from tests.support.manual import blocks, page


def examples(name, language):
    return "\n".join(blocks(page(name), language))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "agent.yaml").write_text(examples("local.md", "yaml"))
    return tmp_path


def test_the_clients_examples_run_against_the_documented_command(folder):
    _, *arguments = examples("local.md", "sh").split()

    with serving(folder, *arguments, "--json") as dev:
        environment = os.environ | {"TOOLSTASH_URL": dev.url, "TOOLSTASH_KEY": dev.key}
        command = [sys.executable, "-c", examples("python-client.md", "python")]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr


def test_the_example_of_a_users_test_passes(folder):
    (folder / "test_shop.py").write_text(examples("local.md", "python"))

    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, capture_output=True, text=True)

    assert "1 passed" in run.stdout, run.stdout
