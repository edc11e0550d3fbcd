"""`toolstash dev`."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli import output, phrases
from toolstash.cli.changes import changes, details, headline, undone
from toolstash.cli.connection import ignoring, path_of
from toolstash.cli.options import Port
from toolstash.definitions.jsontext import JsonObject

if TYPE_CHECKING:
    from toolstash.client import AdminClient
    from toolstash.local.server import LocalServer

DEFAULT_PORT = 8787
_WATCH_SECONDS = 0.15


def dev(
    file: Annotated[
        Path | None, typer.Argument(help="An agent file to apply, now and on each change.")
    ] = None,
    port: Port = DEFAULT_PORT,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one line, with url and admin_key, when ready.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start empty, and keep nothing.")] = False,
    rotate_every: Annotated[float, typer.Option(metavar="SECONDS", help="How often JWTs are renewed.")] = 60,
    aws_endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Keep the data in an AWS emulator that is already running."),
    ] = None,
    lambdas: Annotated[
        list[str] | None,
        typer.Option(
            "--lambda",
            metavar="NAME=MODULE:HANDLER",
            help="Run your own handler for that function. Repeatable.",
        ),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show the handlers' whole logs, on stderr.")
    ] = False,
) -> None:
    """Run the gateway on this machine, with no AWS account.

    Keys, secrets and history are kept in .toolstash/ beside the file.

    A secret named api_key gets its value from TOOLSTASH_SECRET_API_KEY. MCP servers that speak stdio are
    run as the mcp.json beside the file says.

    \b
    Examples:
      toolstash dev agent.yaml
      toolstash dev agent.yaml --port 0 --json
      toolstash dev agent.yaml --lambda orders=orders.app:handler
    """
    from toolstash.cli import serving
    from toolstash.client import AdminClient
    from toolstash.definitions.files import load_checked
    from toolstash.local.data_folder import FOLDER_NAME
    from toolstash.local.server import LocalServer
    from toolstash.local.timer import every
    from toolstash.local.watching import FileWatcher
    from toolstash.runners.code.runner import syntax_error

    if not rotate_every > 0:
        raise typer.BadParameter("must be more than 0.", param_hint="--rotate-every")
    if fresh and aws_endpoint:
        raise typer.BadParameter("can't empty the emulator at --aws-endpoint.", param_hint="--fresh")
    if file:
        load_checked(file, syntax_error)  # A mistake shows at once, not after the server has started.
    on_log = serving.pass_log_on if as_json or verbose else serving.summarise_log
    handlers = {name: handler for name, _, handler in (each.partition("=") for each in lambdas or ())}
    folder = file.with_name(FOLDER_NAME) if file and not (fresh or aws_endpoint) else None
    server = LocalServer(
        port=port,
        aws_endpoint=aws_endpoint,
        data_folder=folder,
        rotate_every=rotate_every,
        lambdas=handlers,
        on_log=on_log,
    )
    with suppress(KeyboardInterrupt), serving.running(server), ExitStack() as stack:
        if file:
            admin = stack.enter_context(AdminClient(server.url, server.admin_key))
            applied: JsonObject = {}
            watcher = FileWatcher(file, lambda: _apply_again(admin, server, file, applied))
            _apply(admin, server, file, applied)
            stack.enter_context(every(_WATCH_SECONDS, watcher.poll))
        if folder:
            output.note(f"Keys, secrets and history are kept in {folder}/.")
        serving.announce(server, as_json)
        serving.wait_for_interrupt()


def _apply(admin: "AdminClient", server: "LocalServer", file: Path, applied: JsonObject) -> None:
    """`applied` holds the definition that the file gave last time, and is brought up to date."""
    from toolstash.local.applying import apply_file, secrets_in_config, use_servers
    from toolstash.local.secrets import secret_variable, supply_secrets
    from toolstash.stdio.config import FILE_NAME

    first = not applied
    before = None if first else _definition(admin, applied["agent"])
    stored, warnings = apply_file(admin, file)
    if before and before["agent"] == stored["agent"]:
        _show_undone_edits(applied, before, stored)
    applied.clear()
    applied.update(stored)
    servers_file = file.with_name(FILE_NAME)
    listed = secrets_in_config(stored, servers_file) if first else {}
    unset = supply_secrets(
        admin, stored, lambda name: os.environ.get(secret_variable(name)) or listed.get(name), replace=first
    )
    for warning in (*warnings, *use_servers(server.mcp_servers, stored, servers_file)):
        output.warn(str(warning))
    for name in unset:
        output.warn(
            f"The secret {name} has no value. Start with {secret_variable(name)} set, or use the console."
        )
    tools = phrases.count(len(stored.get("tools", ())), "tool")
    output.note(f"Applied {file}: the agent {stored['agent']} has {tools}.")


def _definition(admin: "AdminClient", agent: str) -> JsonObject | None:
    with ignoring(404):
        return dict(admin.request("GET", path_of("agents", agent)).json())
    return None


def _show_undone_edits(applied: JsonObject, edited: JsonObject, stored: JsonObject) -> None:
    for change in undone(applied, edited, changes(edited, stored)):
        output.warn(f"The file has undone an edit made elsewhere: {headline(change).text}")
        for line in details(change):
            output.note(line.text)


def _apply_again(admin: "AdminClient", server: "LocalServer", file: Path, applied: JsonObject) -> None:
    from toolstash.client import ToolstashError
    from toolstash.definitions.files import AgentFileError
    from toolstash.local.errors import LocalError

    try:
        _apply(admin, server, file, applied)
    except AgentFileError as error:
        output.complain(f"{error}\nThe last good definition stays in force.")
    except (ToolstashError, LocalError) as error:
        output.complain(str(error))
