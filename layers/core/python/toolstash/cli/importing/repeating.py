"""The lines at the top of a generated file by which `toolstash sync` repeats its import."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

import typer

from toolstash.definitions.jsontext import JsonObject
from toolstash.stdio.config import FILE_NAME

# The context's `obj` in an import that `sync` runs, and in one that is only to say what it would change.
REPEATING, ONLY_COMPARING = "repeating", "only comparing"
# These aren't written down: `sync` knows them from the generated file's own name and folder.
_IMPLIED = ("--as", "--file", "--json")
_CHOOSING = ("--only", "--except", "--tag", "--prefix", "--reuse", "--shadow")
_HARMLESS_FIELDS = {"api-version", "format", "group", "ref", "v", "version"}
_HEADER_FROM_VARIABLE = re.compile(r"[\w-]+(=\w+|:\s*([A-Za-z]{1,10} )?\$\{?\w+\}?)")
# A long run of letters and digits, other than a git commit's ID.
_TOKEN_IN_PATH = re.compile(r"/(?![0-9a-f]{40}/)(?=[^/]*\d)[^/]*?(?:[A-Za-z0-9]{20}|[0-9a-f-]{36})")
_LINE = re.compile(r"# (Source|Options|Run in): (.*)")


class Repeat(NamedTuple):
    # What follows `toolstash import`, less `--as` and `--file`.
    words: list[str]
    # Where its relative paths start, from the agent file's folder.
    folder: str


def lines_for(context: typer.Context, agent_file: Path, upstreams: dict[str, JsonObject]) -> str:
    """An import that can't be repeated without a credential, or without stdin, gets no `Source`."""
    given = [words for words in _given(context) if words[0] not in _IMPLIED]
    options = [words for words in given if words[0] in _CHOOSING]
    source = [words for words in given if words[0] not in _CHOOSING]
    folder = os.path.relpath(Path.cwd(), agent_file.parent.resolve())
    for server in (upstream["server"] for upstream in upstreams.values() if "server" in upstream):
        # From now on the program is the one that this file names, which has no credential.
        source, folder = [["--config", FILE_NAME, "--server", server]], "."
    lines = {"Options": _joined(options)}
    in_agent_file = [upstream.get("url") for upstream in upstreams.values()]
    if all(words[-1] in in_agent_file or _may_be_written(words) for words in source):
        lines["Source"] = _joined([[str(context.command.name)], *source])
        if folder != ".":
            lines["Run in"] = shlex.quote(folder)
    if not all(map(str.isprintable, lines.values())):
        return ""
    return "".join(f"# {label}: {text}\n" for label, text in lines.items() if text)


def repeat_in(generated: str) -> Repeat | None:
    """Raises ValueError where a line has been given a stray quote, or what no command line can hold."""
    top = generated.splitlines()[:5]
    if "\0" in "".join(top):
        raise ValueError("They hold a null character")
    matches = map(_LINE.fullmatch, top)
    lines = {match[1]: shlex.split(match[2]) for match in matches if match}
    if not lines.get("Source"):
        return None
    return Repeat([*lines["Source"], *lines.get("Options", ())], " ".join(lines.get("Run in", ())))


def _given(context: typer.Context) -> Iterator[list[str]]:
    """Each argument, and each use of an option, in the order of the command's help."""
    for parameter in context.command.params:
        value = context.params.get(str(parameter.name))
        name = parameter.opts[:1] if parameter.param_type_name == "option" else []
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is True:
                yield name
            elif each:
                yield [*name, str(each)]


def _may_be_written(words: list[str]) -> bool:
    value = words[-1]
    if words[0] == "--header":
        return _HEADER_FROM_VARIABLE.fullmatch(value) is not None
    if "://" in value:
        address, _, query = value.partition("://")[2].partition("?")
        fields = {name for name, _ in parse_qsl(query, keep_blank_values=True)}
        has_password = "@" in address.partition("/")[0]
        return fields <= _HARMLESS_FIELDS and not (has_password or _TOKEN_IN_PATH.search(address))
    return value != "-"


def _joined(groups: list[list[str]]) -> str:
    return shlex.join(word for words in groups for word in words)
