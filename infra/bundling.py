"""Builds the zips without Docker. The layer's has locked wheels, our packages, and bytecode."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from toolstash.cdk.settings import Architecture
from toolstash.local.functions import PACKAGE, handler_path

# The folder of pyproject.toml and uv.lock: a wheel has them in the package, and a checkout at its root.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "toolstash/layer")

PYTHON = "3.13"
PLATFORMS = {"arm64": "aarch64-manylinux_2_34", "x86_64": "x86_64-manylinux_2_34"}
# The parts of the package that no function imports. All else is the server.
NOT_SERVER = {
    "cdk",
    "cli",
    "client",
    "console",
    "functions",
    "local",
    "project",
    "py.typed",
    "stdio",
    "testing.py",
}
# botocore describes over 400 services. These are the ones that the server makes clients for.
AWS_SERVICES = ("bedrock-runtime", "dynamodb", "kms", "lambda", "s3", "sns")
_LITTER = shutil.ignore_patterns("__pycache__", ".*")


def build_layer(archive: Path, architecture: Architecture, cache: Path = CACHE) -> None:
    """The same sources and lock file give the same bytes, so an unchanged layer is not deployed again."""
    shutil.copyfile(_dependencies(architecture, cache), archive)
    with TemporaryDirectory() as scratch:
        shutil.copytree(PACKAGE, Path(scratch, "python/toolstash"), ignore=_all_but_the_server)
        _add_compiled(Path(scratch), archive)


def build_function(archive: Path, job: str, folder: str = "") -> None:
    """The function's handler, and one folder of the package if it needs that."""
    with TemporaryDirectory() as scratch:
        shutil.copy(handler_path(job), scratch)
        if folder:
            shutil.copytree(PACKAGE / folder, Path(scratch, folder), ignore=_LITTER)
        add_folder(Path(scratch), archive)


def _all_but_the_server(folder: str, names: list[str]) -> set[str]:
    return _LITTER(folder, names) | (NOT_SERVER if Path(folder) == PACKAGE else set())


def _dependencies(architecture: Architecture, cache: Path) -> Path:
    requirements = run_uv("export", "--frozen", "--only-group", "layer", "--no-header", "--no-annotate")
    recipe = hashlib.sha256(requirements.encode() + Path(__file__).read_bytes()).hexdigest()
    archive = cache / f"{architecture}-{recipe[:16]}.zip"
    if not archive.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Moved into place only when whole, so that an interrupted or concurrent synth can't spoil the cache.
        with TemporaryDirectory(dir=cache) as scratch:
            layer, unfinished = Path(scratch, "layer"), Path(scratch, "layer.zip")
            _install(requirements, architecture, layer / "python")
            _prune(layer / "python")
            _add_compiled(layer, unfinished)
            unfinished.replace(archive)
    return archive


def _install(requirements: str, architecture: Architecture, target: Path) -> None:
    run_uv(
        *("pip", "install", "--requirements", "-", "--require-hashes", "--no-deps", "--only-binary", ":all:"),
        *("--python-version", PYTHON, "--python-platform", PLATFORMS[architecture], "--target", str(target)),
        stdin=requirements,
    )


def _prune(site: Path) -> None:
    """Scripts and their records hold paths of the machine that builds, which would change the hash."""
    shutil.rmtree(site / "bin")
    for record in [*site.glob("*.dist-info/RECORD"), *site.glob(".lock")]:
        record.unlink()
    for model in (site / "botocore/data").iterdir():
        if model.is_dir() and model.name not in AWS_SERVICES:
            shutil.rmtree(model)


def _add_compiled(layer: Path, archive: Path) -> None:
    compile_folder(layer, "/opt")
    add_folder(layer, archive)


def compile_folder(folder: Path, on_lambda: str) -> None:
    # Ordinary bytecode is checked against the source's date, which the zip doesn't keep.
    run_uv(
        *("run", "--no-project", "python", "-m", "compileall", "-q"),
        *("--invalidation-mode", "unchecked-hash", "-s", str(folder), "-p", on_lambda, str(folder)),
    )


def add_folder(folder: Path, archive: Path, keep_executables: bool = False) -> None:
    with zipfile.ZipFile(archive, "a") as bundle:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            # Lambda reads as another user. CDK's own zips keep the modes that this machine's umask gave.
            entry.external_attr = 0o100644 << 16
            if keep_executables and path.stat().st_mode & 0o100:
                entry.external_attr = 0o100755 << 16
            bundle.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def run_uv(*arguments: str, stdin: str = "", variables: Mapping[str, str] | None = None) -> str:
    is_lambdas_python = sysconfig.get_python_version() == PYTHON
    environment = {
        **os.environ,
        **(variables or {}),
        # Bytecode takes Lambda's version of Python. uv finds that, also behind pyenv's shims, or fetches it.
        "UV_PYTHON": sys.executable if is_lambdas_python else PYTHON,
        "PYENV_VERSION": PYTHON,
        "PYTHONHASHSEED": "0",
        "PYTHONOPTIMIZE": "",
        # With a cache prefix set, bytecode would be written outside the layer.
        "PYTHONPYCACHEPREFIX": "",
    }
    command = [find_uv_bin(), *arguments]
    done = subprocess.run(command, cwd=PROJECT, env=environment, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The build failed at `uv {arguments[0]}`:\n{done.stdout}{done.stderr}")
    return done.stdout
