"""Builds the zip of a stdio server's function: its package, installed for Lambda, and the relay."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from toolstash.cdk.bundling import PLATFORMS, PYTHON, add_folder, compile_folder, run_uv
from toolstash.cdk.settings import Architecture
from toolstash.local.functions import PACKAGE
from toolstash.stdio.config import Program
from toolstash.stdio.relay import INHERITED

_LARGEST_UNZIPPED = 250 * 1024 * 1024
_CPUS = {"arm64": "arm64", "x86_64": "x64"}
_FOR_THE_INSTALLER = re.compile(r"(UV|NPM_CONFIG)_.*", re.IGNORECASE)
_UVX_SWITCHES = ("-q", "--quiet", "-n", "--no-cache", "--refresh", "--isolated", "--native-tls")
_UVX_OPTIONS = ("--from", "--with", "-w", "--python", "-p", "--refresh-package")
_UV_INDEX_OPTIONS = ("--index", "--default-index", "--index-url", "-i", "--extra-index-url", "--prerelease")
_NPX_SWITCHES = ("-y", "--yes", "-q", "--quiet", "--silent", "--prefer-online", "--prefer-offline")
_NPX_OPTIONS = ("-p", "--package", "--registry")
_RUN_ENTRY_POINT = """\
import os, site, sys

packages = os.path.join(os.path.dirname(os.path.abspath(__file__)), "packages")
sys.path.insert(0, packages)
site.addsitedir(packages)

if __name__ == "__main__":
    import {module}

    sys.argv[0] = {name!r}
    sys.exit({module}.{attribute}())
"""


class Undeployable(Exception):
    """The message follows the words "the server NAME"."""


class _Invocation(NamedTuple):
    """What follows `uvx` or `npx`."""

    options: list[tuple[str, str]]
    target: str
    arguments: list[str]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def words(self, *names: str) -> list[str]:
        return [word for option in self.options if option[0] in names for word in option]


def launcher_of(program: Program) -> str:
    """`uvx` or `npx`, if this program can be deployed."""
    launcher = Path(program.command[0]).name
    if launcher not in ("uvx", "npx"):
        raise Undeployable(
            f"runs `{launcher}`, and only a package that `uvx` or `npx` names can be built into a function. "
            "Host it elsewhere and give its upstream a `url`, or leave it out of the stack's file"
        )
    if place := program.fixed_credential:
        raise Undeployable(
            f"seems to have a credential in {place}, which would be stored with its code. "
            "Pass it in `env`, where a secret can stand for it"
        )
    return launcher


def build_server(archive: Path, program: Program, folder: Path, architecture: Architecture) -> list[str]:
    """Returns warnings. `folder` is where the command would run, for the paths and settings that it reads."""
    launch = program.launch(folder)
    for_installer = {name: value for name, value in launch.env.items() if _FOR_THE_INSTALLER.fullmatch(name)}
    with TemporaryDirectory() as scratch:
        code, warnings = Path(scratch), []
        if launcher_of(program) == "uvx":
            command = _install_with_uv(program.command[1:], code, folder, architecture, for_installer)
        else:
            command = _install_with_npm(program.command[1:], code, folder, architecture, for_installer)
            warnings = _forget_npm_records(code)
        # A desktop's PATH and HOME mean nothing on Lambda.
        env = {name: value for name, value in launch.env.items() if name not in (*INHERITED, *for_installer)}
        settings = {"command": command, "env": env, "settable": launch.settable, "required": launch.required}
        warnings += _paths_left_behind(program, command[1:], env, folder)
        (code / "launch.json").write_text(json.dumps(settings))
        size = sum(path.stat().st_size for path in code.rglob("*") if path.is_file())
        if size > _LARGEST_UNZIPPED:
            raise Undeployable(f"takes {size // 2**20} MB when it is installed, and Lambda allows 250 MB")
        add_folder(code, archive, keep_executables=True)
    return warnings


def _paths_left_behind(
    program: Program, arguments: list[str], env: dict[str, str], folder: Path
) -> list[str]:
    """Returns warnings. Such a server works in `dev`, and Lambda has none of this machine's files."""
    first = len(program.command) - len(arguments)
    values = {f"its argument {position}": word for position, word in enumerate(arguments, first)} | env
    places = [place for place, value in values.items() if _is_local_path(value.rpartition("=")[2], folder)]
    if program.cwd:
        places.append("`cwd`")
    return [
        f"has a path of this machine in {place}, and its function won't have those files" for place in places
    ]


def _is_local_path(value: str, folder: Path) -> bool:
    if value.startswith(("./", "../")) or any(f"{known}/" in f"{value}/" for known in (folder, Path.home())):
        return True
    # Lambda has a /tmp too, and a plain word is seldom meant as a path.
    if value == "/tmp" or not re.search("[./]", value):
        return False
    return os.path.exists(folder / value)  # noqa: PTH110 (Path's raises for a value that is too long)


def _parsed(words: list[str], switches: Collection[str], with_values: Collection[str]) -> _Invocation:
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        name, has_value, value = rest.pop(0).partition("=")
        if name in with_values and rest:
            options.append((name, value if has_value else rest.pop(0)))
        elif name not in (*switches, "--"):
            raise Undeployable(f"has the option {name}, which toolstash can't apply to a function")
    if not rest:
        raise Undeployable("names no package")
    return _Invocation(options, rest[0], rest[1:])


def _install_with_uv(
    words: list[str], code: Path, folder: Path, architecture: Architecture, variables: dict[str, str]
) -> list[str]:
    """Returns the script that starts the server, and its arguments."""
    given = _parsed(words, _UVX_SWITCHES, (*_UVX_OPTIONS, *_UV_INDEX_OPTIONS))
    name = re.split(r"[\[@=<>~!]", given.target)[0]
    # uvx alone writes a version as `name@1.2`.
    wanted = given.values("--from") or [given.target]
    requirements = [
        re.sub(r"^([\w.,\[\]-]+)@(?=\d)", r"\1==", each).removesuffix("@latest") for each in wanted
    ]
    packages = code / "packages"
    try:
        run_uv(
            *("pip", "install", "--directory", str(folder), "--target", str(packages)),
            *("--only-binary", ":all:"),
            *("--python-version", PYTHON, "--python-platform", PLATFORMS[architecture]),
            *(*given.words(*_UV_INDEX_OPTIONS), *requirements, *given.values("--with", "-w")),
            variables=variables,
        )
    except RuntimeError as error:
        raise Undeployable(f"can't be installed from wheels for Python {PYTHON} on Lambda. {error}") from None
    scripts = {
        script.name: script
        for package in distributions(path=[str(packages)])
        for script in package.entry_points.select(group="console_scripts")
    }
    if name not in scripts:
        raise Undeployable(f"has no command `{name}` in its package")
    starter = _RUN_ENTRY_POINT.format(name=name, module=scripts[name].module, attribute=scripts[name].attr)
    (code / "run_server.py").write_text(starter)
    shutil.copy(PACKAGE / "stdio/relay.py", code)
    # These hold paths of the machine that builds, which would change the hash.
    shutil.rmtree(packages / "bin", ignore_errors=True)
    for pattern in (
        "*.dist-info/RECORD",
        "*.dist-info/direct_url.json",
        "*.dist-info/uv_cache.json",
        ".lock",
    ):
        for record in packages.glob(pattern):
            record.unlink()
    # Some packages hold templates that aren't valid Python. The other files are compiled all the same.
    with suppress(RuntimeError):
        compile_folder(code, "/var/task")
    return ["run_server.py", *given.arguments]


def _install_with_npm(
    words: list[str], code: Path, folder: Path, architecture: Architecture, variables: dict[str, str]
) -> list[str]:
    """Returns the script that starts the server, and its arguments."""
    given = _parsed(words, _NPX_SWITCHES, _NPX_OPTIONS)
    named = given.values("-p", "--package")
    command = [
        *("npm", "install", "--prefix", str(code)),
        *("--os=linux", f"--cpu={_CPUS[architecture]}", "--libc=glibc"),
        *("--ignore-scripts", "--no-bin-links", "--install-links", "--no-audit", "--no-fund", "--save"),
        *given.words("--registry"),
        *(named or [given.target]),
    ]
    # npm looks for a project's registry only under its prefix.
    if (folder / ".npmrc").is_file():
        shutil.copy(folder / ".npmrc", code)
    if not shutil.which("npm"):
        raise Undeployable("is installed with npm, which isn't on the PATH")
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise Undeployable(f"can't be installed by npm:\n{done.stderr.strip()}")
    scripts: dict[str, str] = {}
    for package in json.loads((code / "package.json").read_text())["dependencies"]:
        name = package.rpartition("/")[2]
        declared = json.loads((code / "node_modules" / package / "package.json").read_text()).get("bin", {})
        for each, path in ({name: declared} if isinstance(declared, str) else declared).items():
            scripts[each] = Path("node_modules", package, path).as_posix()
    # As npx chooses: the command that was named, or the only one, or the one with the package's name.
    if named:
        name = given.target
    elif len(set(scripts.values())) == 1:
        name = next(iter(scripts))
    if name not in scripts:
        raise Undeployable(f"has no command `{name}` in its package")
    shutil.copy(PACKAGE / "stdio/relay.mjs", code)
    return [scripts[name], *given.arguments]


def _forget_npm_records(code: Path) -> list[str]:
    """They name the registry, perhaps with a token. Returns warnings about what they tell."""
    installed = json.loads((code / "package-lock.json").read_text())["packages"]
    for record in (".npmrc", "package.json", "package-lock.json", "node_modules/.package-lock.json"):
        (code / record).unlink(missing_ok=True)
    return [
        f"needs {path.rpartition('node_modules/')[2]}, whose install script was not run, so it may not start"
        for path, package in installed.items()
        if package.get("hasInstallScript") and (code / path).exists()
    ]
