"""The code that the contenders run on: the built layer, and the peers' own environment."""

import platform
import zipfile

from tests.support.environments import install_group
from toolstash.cdk.bundling import build_layer


def unpack_layer(folder):
    """Builds the layer for this machine, and returns what Lambda would put on `sys.path`."""
    build_layer(folder / "layer.zip", "x86_64" if platform.machine() == "x86_64" else "arm64")
    with zipfile.ZipFile(folder / "layer.zip") as archive:
        archive.extractall(folder)
    return folder / "python"


def install_peers():
    """Returns the environment's Python."""
    return install_group("peers", "--compile-bytecode")
