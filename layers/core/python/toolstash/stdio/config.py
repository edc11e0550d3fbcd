"""Reads `mcp.json`, as Claude Desktop, Claude Code, Cursor and VS Code write it."""

import json
import os
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from toolstash.definitions.base import Scalar
from toolstash.definitions.checks.names import hint
from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.definitions.kinds.mcp import chooses_code
from toolstash.stdio.credentials import is_plainly_a_setting, looks_like_credential, may_be_ordinary_text
from toolstash.stdio.relay import Launch

FILE_NAME = "mcp.json"
# Where clients keep their servers. The last is in VS Code's settings.json.
SECTIONS = (("mcpServers",), ("servers",), ("mcp", "servers"))
# `${NAME}`, `${NAME:-default}`, `${env:NAME}` or `${input:id}`.
PLACEHOLDER = re.compile(r"\$\{(?:(?P<kind>env|input):)?(?P<name>[^{}:]+)(?::-(?P<default>[^{}]*))?\}")
_COMMENT = r"//[^\r\n]*+|/\*.*?\*/"
# Strings are matched only so that nothing is looked for inside them.
_STRING_OR_EXTRA = re.compile(
    rf'(?P<string>"(?:[^"\\]|\\.)*+")|{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[\]}}])', re.DOTALL
)


class ConfigError(Exception):
    """The message names the file and the cause, and quotes no value."""


class _Entry(msgspec.Struct, frozen=True, rename="camel"):
    """Clients have fields of their own, which are passed over."""

    command: str = ""
    args: list[Scalar] | None = None
    env: dict[str, Scalar | None] | None = None
    env_file: str | None = None
    cwd: str | None = None
    type: str | None = None
    url: str | None = None
    server_url: str | None = None
    headers: dict[str, Scalar] | None = None
    disabled: bool = False


@dataclass(frozen=True)
class HttpServer:
    """Both may hold placeholders and credentials."""

    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class Program:
    command: list[str] = field(repr=False)
    # As written, if it is.
    cwd: str | None
    env: dict[str, str] = field(repr=False)

    @property
    def secret_variables(self) -> list[str]:
        """Those that may hold a credential, or a placeholder. Only an upstream's `env` gives them a value."""
        return [
            name
            for name, value in self.env.items()
            if not chooses_code(name) and (PLACEHOLDER.search(value) or not is_plainly_a_setting(name, value))
        ]

    @property
    def unredacted_variables(self) -> list[str]:
        """Those of the secret ones whose value is in doubt, and may well stand in a result by chance."""
        written = (name for name in self.secret_variables if not PLACEHOLDER.search(self.env[name]))
        return [name for name in written if may_be_ordinary_text(name, self.env[name])]

    @property
    def fixed_credential(self) -> str | None:
        """Where it has a credential that no secret can stand in for."""
        for position, (before, word) in enumerate(zip(self.command, self.command[1:], strict=False), 1):
            is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
            if looks_like_credential(before if is_value else "", _without_own_variables(word, self.env)):
                return f"its argument {position}"
        fixed = (name for name in self.env if chooses_code(name))
        return next((name for name in fixed if looks_like_credential(name, self.env[name])), None)

    def launch(self, folder: Path) -> Launch:
        secret = self.secret_variables
        return Launch(
            command=self.command,
            cwd=str(folder / (self.cwd or "")),
            env={name: value for name, value in self.env.items() if name not in secret},
            settable=[name for name in self.env if not chooses_code(name)],
            required=secret,
        )


def _without_own_variables(argument: str, env: dict[str, str]) -> str:
    """mcp-remote fills in a header such as `Authorization: Bearer ${TOKEN}` itself, from its `env`."""
    header = re.fullmatch(r"[\w-]+: ?(?:\w+ )?\$\{(\w+)\}", argument)
    return "" if header and header[1] in env else argument


def from_environment(text: str) -> str | None:
    """The text with the values of the variables that it names, or None if one of them has none."""

    def value(placeholder: re.Match[str]) -> str:
        given = None if placeholder["kind"] == "input" else os.environ.get(placeholder["name"])
        return given or placeholder["default"] or ""

    if all(map(value, PLACEHOLDER.finditer(text))):
        return PLACEHOLDER.sub(value, text)
    return None


class Config:
    """One file. An entry's faults show only when it is asked for, so that they stop no other server."""

    def __init__(self, path: Path, entries: JsonObject) -> None:
        self.path, self.entries = path, entries
        # Where its servers run. An editor keeps the file in a folder of its own, inside the project's.
        folder = path.parent.resolve()
        self.folder = folder.parent if folder.name in (".vscode", ".cursor") else folder

    @classmethod
    def read(cls, path: Path) -> "Config":
        document = parse(read_text(path), path)
        section = section_of(document)
        if section is None:
            raise ConfigError(f"{path} has no object `mcpServers` or `servers`.")
        entries = entries_at(document, section)
        try:
            encode(entries).encode()
        except UnicodeEncodeError:
            raise ConfigError(f"{path} has half of a character, such as \\ud800, in a server.") from None
        return cls(path, entries)

    def programs(self) -> dict[str, Program]:
        """Every server that has a command, and isn't disabled."""
        entries = {name: entry for name, entry in self.entries.items() if isinstance(entry, dict)}
        names = [name for name, entry in entries.items() if "command" in entry and not entry.get("disabled")]
        return {name: server for name in names if isinstance(server := self.server(name), Program)}

    def server(self, name: str) -> Program | HttpServer:
        if name not in self.entries:
            raise ConfigError(f"{self.path} has no server `{name}`{hint(name, self.entries)}")
        try:
            entry = msgspec.convert(self.entries[name], _Entry)
        except msgspec.ValidationError as error:
            raise self.fault(name, f"is not as clients write it: {error}") from None
        if entry.disabled:
            raise self.fault(name, "is disabled")
        if entry.command.strip():
            return self._program(name, entry)
        if not (url := entry.url or entry.server_url):
            raise self.fault(name, "has neither a `command` nor a `url`")
        if entry.type == "sse":
            raise self.fault(name, "speaks the older SSE transport; give its Streamable HTTP endpoint")
        return HttpServer(url, {header: as_text(value) for header, value in (entry.headers or {}).items()})

    def fault(self, name: str, what: str) -> ConfigError:
        return ConfigError(f"{self.path}: the server `{name}` {what}.")

    def _program(self, name: str, entry: _Entry) -> Program:
        if entry.env_file:
            raise self.fault(name, 'has an `envFile`; list its variables under `env`, as "NAME": "${NAME}"')
        words = [entry.command.strip(), *map(as_text, entry.args or ())]
        # Cursor takes a whole command line as the command. Path.exists raises on one too long for a name.
        if entry.args is None and not os.path.exists(entry.command):  # noqa: PTH110
            try:
                words = shlex.split(entry.command)
            except ValueError as error:
                raise self.fault(name, f"has a `command` that can't be split into words: {error}") from None
        program = Program(
            command=[self._expanded(word) for word in words],
            cwd=entry.cwd and self._expanded(entry.cwd),
            env={
                variable: self._expanded(as_text(value), variable)
                for variable, value in (entry.env or {}).items()
                if value is not None
            },
        )
        fixed = [value for variable, value in program.env.items() if chooses_code(variable)]
        for text in (*program.command, program.cwd or "", *fixed):
            if unknown := PLACEHOLDER.search(_without_own_variables(text, program.env)):
                raise self.fault(name, f"has {unknown[0]} where nothing fills it in; write its value there")
        return program

    def _expanded(self, text: str, variable: str = "") -> str:
        """With the folders that clients fill in, and the defaults of what is no credential."""
        known = {"workspaceFolder": self.folder, "userHome": Path.home(), "HOME": Path.home()}
        known |= {"pathSeparator": Path("/"), "/": Path("/")}

        def value(placeholder: re.Match[str]) -> str:
            if placeholder["name"] in known:
                return str(known[placeholder["name"]])
            default = placeholder["default"]
            if default is None or looks_like_credential(variable, default or placeholder[0]):
                return placeholder[0]
            return default

        expanded = PLACEHOLDER.sub(value, text)
        return f"{Path.home()}{expanded[1:]}" if expanded.startswith("~/") else expanded


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"{path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not valid UTF-8; save it as UTF-8.") from None


def parse(text: str, path: Path) -> Json:
    """JSON, perhaps with comments and trailing commas. Numbers keep their spelling, as they go on as text."""
    if not text.strip():
        raise ConfigError(f"{path} is empty.")
    # Blanks stand in for what JSON lacks, so that an error has the right line and column.
    plain = _STRING_OR_EXTRA.sub(lambda found: found["string"] or re.sub(r"\S", " ", found[0]), text)
    try:
        return json.loads(plain, object_pairs_hook=_without_repeats, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None


def _without_repeats(members: list[tuple[str, Json]]) -> JsonObject:
    if len(unique := dict(members)) < len(members):
        [(name, _)] = Counter(name for name, _ in members).most_common(1)
        raise ValueError(f"an object has {json.dumps(name)} twice")
    return unique


def section_of(document: Json) -> tuple[str, ...] | None:
    return next((section for section in SECTIONS if isinstance(entries_at(document, section), dict)), None)


def entries_at(document: Json, section: tuple[str, ...]) -> Any:
    for name in section:
        document = document.get(name) if isinstance(document, dict) else None
    return document
