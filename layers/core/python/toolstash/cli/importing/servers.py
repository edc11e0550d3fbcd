"""Imports from an entry of an `mcp.json`, and keeps a program's entry in the one beside the agent file."""

import json
import os
import re
import shlex
import textwrap
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from toolstash.cli.importing.logging_in import offer_of_url
from toolstash.cli.importing.saving import Addition
from toolstash.cli.output import CliError, progress
from toolstash.definitions.files import read_source
from toolstash.definitions.jsontext import JsonObject, as_text
from toolstash.importers.access import Access
from toolstash.importers.destinations import section_of
from toolstash.importers.mcp import offer_of_program, secrets_for
from toolstash.importers.offers import Offer
from toolstash.local.secrets import secret_variable
from toolstash.runners.mcp.stdio import StdioChannel, StdioClient
from toolstash.stdio import config
from toolstash.stdio.config import Config, HttpServer, Program
from toolstash.stdio.credentials import looks_like_credential
from toolstash.stdio.relay import STARTING_SECONDS, Relay
from toolstash.stdio.servers import warded

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_EMPTY = '{\n  "mcpServers": {\n  }\n}\n'


def offer_of_entry(
    path: Path | None,
    command: str | None,
    server: str | None,
    name: str,
    access: Access,
    url_for_calls: str | None,
    agent_file: Path,
    may_log_in: bool,
) -> tuple[Offer, Addition | None]:
    """The entry is in that file, or else made of that command."""
    try:
        source = Config.read(path) if path else _config_of_command(command or "", server or name)
        if server is None:
            server = next(iter(source.entries)) if len(source.entries) == 1 else name
        entry = source.server(server)
        if isinstance(entry, HttpServer):
            return _offer_of_http(entry, name, access, url_for_calls, may_log_in), None
        if url_for_calls or access.headers:
            raise CliError("--url and --header are not for a server that speaks stdio.")
        return _offer_of_program(source, server, entry, name, agent_file)
    except config.ConfigError as error:
        raise CliError(str(error)) from None


def _config_of_command(command: str, server: str) -> Config:
    """As a shell reads it: `NAME=value` or `NAME=$VARIABLE` before the program sets a variable."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise CliError(f"--command can't be split into words: {error}.") from None
    env = {}
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env[assignment[1]] = re.sub(r"^\$(\w+)$", r"${\1}", assignment[2])
        del words[0]
    if not words:
        raise CliError('--command takes a command line, such as "uvx mcp-server-time".')
    return Config(Path("--command"), {server: {"command": words[0], "args": words[1:], "env": env}})


def _offer_of_http(
    server: HttpServer, name: str, access: Access, url_for_calls: str | None, may_log_in: bool
) -> Offer:
    """Placeholders take their values from the environment. A header from the command line wins."""
    given = {name.lower() for name in access.headers}
    wanted = {name: text for name, text in server.headers.items() if name.lower() not in given}
    headers = {name: config.from_environment(text) or "" for name, text in wanted.items()}
    if unset := [name for name, value in headers.items() if not value]:
        raise CliError(f"The server's header {unset[0]} has no value here. Give it with --header.")
    url = config.from_environment(server.url)
    if url is None:
        raise CliError("The server's `url` has a placeholder with no value here. Give the URL as SOURCE.")
    access = replace(access, headers=headers | access.headers)
    offer = offer_of_url(url, name, access, url_for_calls, may_log_in)
    for placeholder in config.PLACEHOLDER.finditer(server.url):
        value = config.from_environment(placeholder[0]) or ""
        if looks_like_credential(placeholder["name"], value) and value in offer.upstreams[name]["url"]:
            advice = "Give the URL for calls with --url, with a ${secret:NAME} in its place."
            raise CliError(f"The server's `url` holds the credential {placeholder[0]}. {advice}")
    return offer


def _offer_of_program(
    source: Config, server: str, program: Program, name: str, agent_file: Path
) -> tuple[Offer, Addition | None]:
    """Lists the tools by running the server as `dev` will."""
    beside, addition = agent_file.with_name(config.FILE_NAME), None
    if source.path.resolve() != beside.resolve():
        addition = _with_entry(beside, server, _portable_entry(source, server, program, beside.parent))
    written, env = _written_values(agent_file, name, server), {}
    unwritten = [variable for variable in program.secret_variables if variable not in written]
    for variable, secret in secrets_for(unwritten, name).items():
        value = os.environ.get(secret_variable(secret)) or config.from_environment(program.env[variable])
        if not value:
            raise CliError(f"The server needs {variable}. Set {secret_variable(secret)} to its value.")
        env[variable] = value
    relay = Relay(warded(program.launch(source.folder)))
    try:
        channel = StdioChannel(server, written | env, time.time() + STARTING_SECONDS, relay.answer)
        unredacted = [variable for variable in program.unredacted_variables if variable in env]
        with progress("Starting the server, and listing its tools"):
            return offer_of_program(StdioClient(channel, None), server, name, env, unredacted), addition
    finally:
        relay.stop()


def _written_values(agent_file: Path, name: str, server: str) -> dict[str, str]:
    """The variables that this server's upstream sets to plain text, if the agent file has it already."""
    document = read_source(agent_file).value if agent_file.exists() and agent_file.stat().st_size else None
    upstream = section_of(section_of(document, "upstreams"), name)
    env = section_of(upstream, "env") if upstream.get("server") == server else {}
    return {variable: as_text(value) for variable, value in env.items() if "${" not in as_text(value)}


def _portable_entry(source: Config, server: str, program: Program, folder: Path) -> JsonObject:
    """The entry for a file in that folder, which may be shared: it has a placeholder for each credential."""
    if place := program.fixed_credential:
        advice = "Pass it in `env` if the server takes that, or else write the entry in mcp.json yourself"
        raise source.fault(
            server, f"seems to have a credential in {place}, which toolstash won't copy. {advice}"
        )
    command, *arguments = program.command
    entry: JsonObject = {"command": command, "args": arguments}
    cwd = source.folder / (program.cwd or "")
    names_a_file = any(os.path.exists(cwd / word) for word in program.command if not Path(word).is_absolute())  # noqa: PTH110
    if (program.cwd or names_a_file) and cwd.resolve() != folder.resolve():
        entry["cwd"] = str(cwd.resolve())
    if program.env:
        entry["env"] = program.env | {name: _placeholder(name, program) for name in program.secret_variables}
    return entry


def _placeholder(variable: str, program: Program) -> str:
    given = config.PLACEHOLDER.fullmatch(program.env[variable])
    return given[0] if given and not given["default"] else f"${{{variable}}}"


def _with_entry(path: Path, server: str, entry: JsonObject) -> Addition | None:
    """Inserts text, so that the file's comments, layout and encoding stay. None if it has the entry."""
    exists = path.exists() and path.stat().st_size > 0
    text = config.read_text(path) if exists else _EMPTY
    document = config.parse(text, path)
    section = config.section_of(document)
    if section is None:
        raise CliError(f"{path} has no object `mcpServers` or `servers`, so it is left alone.")
    entries = config.entries_at(document, section)
    if server in entries:
        present = Config(path, entries)
        own = present.server(server)
        if isinstance(own, Program) and _portable_entry(present, server, own, path.parent) == entry:
            return None
        raise CliError(f"{path} has another server named `{server}`. Import that one, or remove it first.")
    member = f"{json.dumps(server)}: {json.dumps(entry, indent=2, ensure_ascii=False)}"
    inserted = "\n" + textwrap.indent(member, "    ") + ("," if entries else "")
    if "\r\n" in text:
        inserted = inserted.replace("\n", "\r\n")
    entries[server] = entry
    # The section's name may also stand in a comment.
    for opening in re.finditer(rf'"{section[-1]}"\s*:\s*\{{', text):
        edited = text[: opening.end()] + inserted + text[opening.end() :]
        with suppress(config.ConfigError):
            if config.parse(edited, path) == document:
                encoding = json.detect_encoding(path.read_bytes()) if exists else "utf-8"
                return Addition(path, edited.encode(encoding), server)
    raise CliError(f"{path} is laid out so that nothing can be added. Add this, and import again:\n{member}")
