"""Writes an import to its generated file and the agent file, and says what happened."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import typer

from toolstash.cli import phrases
from toolstash.cli.files import replace_file
from toolstash.cli.importing.agent_file import with_additions
from toolstash.cli.importing.repeating import ONLY_COMPARING, lines_for
from toolstash.cli.options import FAILED
from toolstash.cli.output import CliError, Styled, note, print_json, say, warn
from toolstash.definitions import limits
from toolstash.definitions.files import (
    GENERATED_MARK,
    AgentFile,
    AgentFileError,
    load_checked,
    read_agent_file,
    read_source,
)
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.models import KINDS, Tool
from toolstash.definitions.tool_formats import LONGEST_LIST, list_size
from toolstash.definitions.wording import listed
from toolstash.definitions.yamltext import dump_yaml
from toolstash.importers.destinations import require_same_server, section_of
from toolstash.importers.offers import Offer
from toolstash.importers.selection import Import, Selection, needed_by, require_fit, select
from toolstash.local.secrets import secret_variable
from toolstash.protocol.model_text import READ_RESULT

_HEADING = f"{GENERATED_MARK}, which rewrites it. Lay your own settings over these tools in the agent file.\n"
_OFTEN_LAID_OVER = {"headers", "query", "paginate", "response", "response_headers"}


@dataclass(frozen=True)
class _Changes:
    added: list[str]
    removed: list[str]
    # The fields that differ, by tool.
    changed: dict[str, list[str]]


class Addition(NamedTuple):
    """A further file's new content, and what that adds to it."""

    path: Path
    content: bytes
    place: str


def save_import(
    context: typer.Context,
    offer: Offer,
    selection: Selection,
    name: str,
    file: Path,
    as_json: bool,
    addition: Addition | None = None,
) -> None:
    """Nothing is written unless all the files can be."""
    result = select(offer, selection)
    generated = file.with_name(f"{name}.tools.yaml")
    if generated == file:
        raise CliError(f"{file} is where the tools go. Name the agent file with --file.")
    before = _generated_before(generated)
    rest = read_agent_file(file, without=generated) if file.exists() and file.stat().st_size else None
    require_fit(result.tools, _tools_of_others(rest, before or {}, result) if rest else {})
    if rest:
        tools = (before or {}) | section_of(rest.document, "tools")
        is_url_given = context.params.get("url") is not None
        require_same_server(result, name, rest.document | {"tools": tools}, is_url_given)
    secrets = _secrets_needed(result, rest)
    wanted: JsonObject = {"include": [generated.name], "upstreams": result.upstreams, "secrets": secrets}
    size = list_size({name: Tool.read(tool) for name, tool in result.tools.items()})
    if rest is None:
        wanted["for_models"] = {}
        # Previews would reserve that name.
        if READ_RESULT not in result.tools:
            wanted["for_models"]["result_chars"] = limits.USUAL_RESULT_CHARS
        if size > LONGEST_LIST:
            wanted["for_models"]["tools"] = "search"
    content, added, kept = with_additions(file, name, wanted)
    for upstream, settings in result.upstreams.items():
        if f"upstreams.{upstream}" in added and not settings.keys() & {"url", "server"}:
            raise CliError("The source doesn't say where the API is. Give its base URL with --url.")
    changes = _changes(before or {}, result.tools)
    if context.obj == ONLY_COMPARING:
        _report_difference(generated, [*_change_lines(changes), *(f"+ {each}" for each in added)])
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    heading = _HEADING + lines_for(context, file, result.upstreams)
    replace_file(generated, (heading + dump_yaml({"tools": result.tools}, compact=True)).encode())
    if addition:
        replace_file(addition.path, addition.content)
    if added:
        replace_file(file, content)
    if as_json:
        print_json(result.report() | vars(changes) | {"file": str(generated), "list_chars": size})
    else:
        _print_import(result, generated, selection, None if before is None else changes)
        say(f"As a list for a model, they take {size:,} characters.")
        if rest is None and size > LONGEST_LIST:
            say("That is too many to list, so a model will find them with a search.")
        if added:
            say(f"Added to {file}: {', '.join(added)}.")
        for upstream, settings in result.upstreams.items():
            # A document may name another address than the one at which it is served.
            if context.command.name == "openapi" and f"upstreams.{upstream}" in added:
                say(f"Calls to {upstream} go to {settings['url']}")
        if addition:
            say(f"Added to {addition.path}: {addition.place}.")
    for place in kept:
        warn(f"{file} keeps its own {place}, which differs from this import's.")
    if _passes_check(file) and before is None and not as_json:
        _print_next_step(secrets, file)


def _generated_before(path: Path) -> JsonObject | None:
    if not path.exists():
        return None
    if GENERATED_MARK not in path.read_text(encoding="utf-8", errors="replace"):
        raise CliError(f"{path} wasn't written by an import, so it is left alone. Choose another --as.")
    with suppress(AgentFileError):
        return section_of(read_source(path).value, "tools")
    return {}


def _tools_of_others(rest: AgentFile, before: JsonObject, result: Import) -> JsonObject:
    """The agent's tools that don't come from this import. None may have the name of one that does."""
    others: JsonObject = {}
    for source in rest.sources:
        tools = section_of(source.value, "tools")
        if source.path == rest.path:
            tools = {name: tool for name, tool in tools.items() if name not in before and _is_whole(tool)}
        if clashes := [name for name in tools if name in result.tools]:
            advice = "Tell them apart with --prefix, or leave them out with --except."
            raise CliError(f"{source.path} has tools of the same names: {listed(clashes)}. {advice}")
        others |= tools
    return others


def _secrets_needed(result: Import, rest: AgentFile | None) -> JsonObject:
    """An upstream that the user has written needs none of the source's."""
    present = section_of(rest.document, "upstreams") if rest else {}
    return needed_by(list(result.tools.values()), result.upstreams | present, result.secrets)[1]


def _is_whole(tool: Json) -> bool:
    """Whether it is a tool in its own right, rather than settings for an included one."""
    kinds = [tool.get(kind.name) for kind in KINDS.values()] if isinstance(tool, dict) else []
    return any(isinstance(kind, dict) and not (kind and kind.keys() <= _OFTEN_LAID_OVER) for kind in kinds)


def _report_difference(generated: Path, lines: list[Styled | str]) -> None:
    if not lines:
        say(f"{generated} is up to date.")
        return
    say(f"{generated} differs from its source, and `toolstash sync` would make these changes:")
    for line in lines:
        say(line)
    raise typer.Exit(FAILED)


def _changes(before: JsonObject, after: JsonObject) -> _Changes:
    def differing(old: Json, new: JsonObject) -> list[str]:
        old = old if isinstance(old, dict) else {}
        return [field for field in old | new if old.get(field) != new.get(field)]

    return _Changes(
        added=[name for name in after if name not in before],
        removed=[name for name in before if name not in after],
        changed={
            name: differing(before[name], tool)
            for name, tool in after.items()
            if before.get(name, tool) != tool
        },
    )


def _print_import(result: Import, path: Path, selection: Selection, changes: _Changes | None) -> None:
    reads, writes = result.read_only, len(result.tools) - len(result.read_only)
    tools = phrases.count(len(result.tools), "tool")
    say(f"Imported {tools} to {path}: {len(reads)} read-only, {phrases.count(writes, 'write')}.")
    if changes:
        for line in _change_lines(changes):
            say(line)
        if not (changes.added or changes.removed or changes.changed):
            say("Nothing changed since the last import.")
    if reused := [name for name in reads if "reuse" in result.tools[name]]:
        how = (
            "Reuse is tried in shadow" if selection.shadow else f"Results are reused for {selection.reuse} s"
        )
        say(f"{how}, so check that these change nothing:")
        say(f"  {', '.join(reused)}")
    elif reads and not (selection.reuse or selection.shadow):
        say("Reuse is off. --reuse SECONDS turns it on for the read-only tools, and --shadow only tries it.")
    for skipped in result.skipped:
        say(Styled("Skipped ", "yellow"), f"{skipped.name}: {skipped.reason}")
    for text in result.notes:
        note(Styled("note: ", "bold"), text)


def _change_lines(changes: _Changes) -> Iterator[Styled]:
    yield from (Styled(f"+ {name}", "green") for name in changes.added)
    yield from (Styled(f"- {name}", "red") for name in changes.removed)
    yield from (
        Styled(f"~ {name}: {', '.join(fields)}", "yellow") for name, fields in changes.changed.items()
    )


def _passes_check(file: Path) -> bool:
    """The user's own settings may be for a tool that has now gone."""
    try:
        load_checked(file)
    except AgentFileError as error:
        warn(f"{file} needs your attention:\n{error}")
        return False
    return True


def _print_next_step(secrets: JsonObject, file: Path) -> None:
    variables = "".join(f"{secret_variable(name)}=... " for name in secrets)
    say(f"\nServe it:\n  {variables}toolstash dev {shlex.quote(str(file))}")
