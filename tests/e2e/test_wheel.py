"""The demo, installed as a stranger would install it and run far from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.prerequisites import require

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(600)


def run(*command, folder):
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")
    }
    done = subprocess.run(list(map(str, command)), cwd=folder, env=inherited, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_3_11():
    """The program itself, also where the one on PATH is a shim of pyenv's."""
    command = [require("python3.11"), "-c", "import sys; print(sys.executable)"]
    return subprocess.check_output(command, env=os.environ | {"PYENV_VERSION": "3.11"}, text=True).strip()


def install_and_run_demo(requirement, python, folder):
    run(find_uv_bin(), "venv", "--python", python, "venv", folder=folder)
    run(find_uv_bin(), "pip", "install", "--python", "venv", requirement, folder=folder)
    return json.loads(run(folder / "venv/bin/toolstash", "demo", "--json", folder=folder))["items"]


def test_the_demo_runs_from_a_wheel_on_python_3_11(tmp_path):
    run(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, folder=ROOT)
    [wheel] = tmp_path.glob("*.whl")

    steps = install_and_run_demo(wheel, python_3_11(), tmp_path)

    assert [step["holds"] for step in steps] == [True] * 6
    assert list(tmp_path.glob("venv/lib/python3.11/site-packages/toolstash/console/index.html"))


def test_the_demo_runs_from_a_git_url(tmp_path):
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")

    steps = install_and_run_demo(f"git+{ROOT.as_uri()}", sys.executable, tmp_path)

    assert [step["holds"] for step in steps] == [True] * 6
