"""The code that the contenders run on: the built layer, and the peers' own environment."""

import platform
import subprocess
import sys
import zipfile

from uv import find_uv_bin

from infra.bundling import ROOT, build_layer

# Left to itself, a resolver may pick a FastMCP from before the caching middleware.
FASTMCP = "fastmcp==4.2.12"


def unpack_layer(folder):
    """Builds the layer for this machine, and returns what Lambda would put on `sys.path`."""
    build_layer(folder / "layer.zip", "x86_64" if platform.machine() == "x86_64" else "arm64")
    with zipfile.ZipFile(folder / "layer.zip") as archive:
        archive.extractall(folder)
    return folder / "python"


def install_peers():
    """Returns the environment's Python."""
    environment = ROOT / ".tools/peers"
    for arguments in (
        ("venv", "--allow-existing", "--no-project", "--python", sys.executable, environment),
        ("pip", "install", "--compile-bytecode", "--python", environment, "--group", "peers", FASTMCP),
    ):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=ROOT, check=True)
    return environment / "bin/python"
