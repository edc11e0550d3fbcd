"""The code that the contenders run on: the built layer, and the peers' own environment."""

import os
import platform
import subprocess
import zipfile

from uv import find_uv_bin

from infra.bundling import ROOT, build_layer


def unpack_layer(folder):
    """Builds the layer for this machine, and returns what Lambda would put on `sys.path`."""
    build_layer(folder / "layer.zip", "x86_64" if platform.machine() == "x86_64" else "arm64")
    with zipfile.ZipFile(folder / "layer.zip") as archive:
        archive.extractall(folder)
    return folder / "python"


def install_peers():
    """Returns the environment's Python."""
    environment = ROOT / ".tools/peers"
    sync = ["sync", "--frozen", "--only-group", "peers", "--compile-bytecode"]
    variables = os.environ | {"UV_PROJECT_ENVIRONMENT": str(environment)}
    subprocess.run([find_uv_bin(), "--quiet", *sync], cwd=ROOT, env=variables, check=True)
    return environment / "bin/python"
