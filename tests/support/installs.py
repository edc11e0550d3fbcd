"""toolstash, installed as a stranger would install it: in a new environment, far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.environments import ROOT
from tests.support.prerequisites import require

# What would let a program find the checkout, or the tests' own environment.
LEAKS = ("VIRTUAL_ENV", "PYTHONPATH")


def run(*command, folder):
    inherited = {name: value for name, value in os.environ.items() if name not in LEAKS}
    done = subprocess.run(list(map(str, command)), cwd=folder, env=inherited, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require_git_checkout():
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")


def install_from_wheel(folder, extras=""):
    """On the oldest Python that toolstash supports. Returns the environment's `bin` folder."""
    run(find_uv_bin(), "build", "--wheel", "--out-dir", folder / "dist", folder=ROOT)
    [wheel] = folder.glob("dist/*.whl")
    return _install(f"toolstash{extras} @ {wheel.as_uri()}", _python_3_11(), folder)


def install_from_git(folder, extras=""):
    """The last commit, without what is yet to be committed. Returns the environment's `bin` folder."""
    require_git_checkout()
    return _install(f"toolstash{extras} @ git+{ROOT.as_uri()}", sys.executable, folder)


def install_client_alone(folder):
    """Compiled, as pip leaves it. Returns the environment's `bin` folder."""
    programs = _install(ROOT / "layers/client", _python_3_11(), folder)
    run(programs / "python", "-m", "compileall", "-q", "venv/lib", folder=folder)
    return programs


def _python_3_11():
    """The program itself, also where the one on PATH is a shim of pyenv's."""
    command = [require("python3.11"), "-c", "import sys; print(sys.executable)"]
    return subprocess.check_output(command, env=os.environ | {"PYENV_VERSION": "3.11"}, text=True).strip()


def _install(requirement, python, folder):
    run(find_uv_bin(), "venv", "--python", python, "venv", folder=folder)
    run(
        find_uv_bin(),
        "pip",
        "install",
        "--python",
        "venv",
        "--reinstall-package",
        "toolstash-client",
        requirement,
        folder=folder,
    )
    _lend_bytecode(folder / "venv")
    return folder / "venv/bin"


def _lend_bytecode(environment):
    """Compiling the CDK takes 10 s. Python checks what it is lent against the source's date and size."""
    ours = Path(sysconfig.get_path("purelib"))
    theirs = environment / ours.relative_to(sys.prefix)
    for cache in ours.glob("aws_cdk/**/__pycache__"):
        target = theirs / cache.relative_to(ours)
        if target.parent.exists():
            shutil.copytree(cache, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.pyc.*"))
