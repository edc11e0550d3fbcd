"""Environments under .tools/, for the dependency groups that pin versions of their own."""

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[2]


def environment_of(group):
    return ROOT / ".tools" / group


def install_group(group, *flags, timeout=None):
    """Installs the group as locked, and returns its environment's Python."""
    environment = environment_of(group)
    command = [find_uv_bin(), "sync", "--quiet", "--frozen", "--only-group", group, *flags]
    variables = os.environ | {"UV_PROJECT_ENVIRONMENT": str(environment)}
    subprocess.run(command, cwd=ROOT, env=variables, check=True, timeout=timeout)
    return environment / "bin/python"
