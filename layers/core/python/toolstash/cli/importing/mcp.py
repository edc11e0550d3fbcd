"""toolstash import mcp."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from toolstash.cli.importing import options
from toolstash.cli.options import DEFAULT_FILE, AsJson
from toolstash.cli.output import CliError


def import_mcp(
    context: typer.Context,
    name: options.As,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SOURCE]", help="The server's URL, or its tools/list result: a file or -."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A client's mcp.json, in place of SOURCE.")
    ] = None,
    server: Annotated[
        str | None,
        typer.Option("--server", metavar="NAME", help="Its name in mcp.json, if not that of --as."),
    ] = None,
    command: Annotated[
        str | None,
        typer.Option("--command", metavar="LINE", help="The command of a stdio server, in place of SOURCE."),
    ] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Where calls go, if not to SOURCE.")
    ] = None,
    only: options.Only = None,
    excluded: options.Except = None,
    prefix: options.Prefix = "",
    reuse: options.ReuseSeconds = None,
    shadow: options.Shadow = False,
    headers: options.Headers = None,
    file: options.Into = DEFAULT_FILE,
    as_json: AsJson = False,
) -> None:
    """Make tools from those of an MCP server, which speaks Streamable HTTP or stdio.

    The tools go to NAME.tools.yaml, and the agent file gains what it lacks to use them. Only a tool that the
    server marks with readOnlyHint can count as read-only. No tool is called. A stdio server is run to list
    its tools, and its entry goes to the mcp.json beside the agent file, without its credentials. If a server
    asks for a login, a browser opens, and the upstream gets `oauth`.

    \b
    Examples:
      toolstash import mcp --config claude_desktop_config.json --server db --as db --reuse 60
      toolstash import mcp --command "uvx mcp-server-time" --as time
      toolstash import mcp http://127.0.0.1:8080/mcp --as memory --reuse 60
      toolstash import mcp https://crm.example/mcp --as crm --header 'Authorization: Bearer $CRM_TOKEN'
    """
    from toolstash.cli.importing import servers
    from toolstash.cli.importing.logging_in import offer_of_url
    from toolstash.cli.importing.saving import save_import
    from toolstash.importers.documents import parse_document
    from toolstash.importers.mcp import offer_of_listing

    if [source, config, command].count(None) != 2:
        raise CliError("Give one of SOURCE, --config and --command.")
    if server and source:
        raise CliError("--server names an entry of mcp.json, so it goes with --config or --command.")
    access, addition = options.access_with(headers), None
    # A `sync` in CI would otherwise wait for a login that nobody can give.
    may_log_in = context.obj is None or sys.stdin.isatty()
    if source is None:
        offer, addition = servers.offer_of_entry(config, command, server, name, access, url, file, may_log_in)
    elif "://" in source:
        offer = offer_of_url(source, name, access, url, may_log_in)
    elif source == "-" or os.path.exists(source):  # noqa: PTH110 (Path.exists raises on a long line)
        offer = offer_of_listing(parse_document(options.content_of(source)), url, name, access.headers)
    else:
        raise CliError(
            "SOURCE is neither a file nor a URL that starts with http:// or https://. "
            "For a server that speaks stdio, use --command or --config."
        )
    selection = options.selection_of(only, excluded, None, prefix, reuse, shadow)
    save_import(context, offer, selection, name, file, as_json, addition)
