"""toolstash import: one command for each kind of source."""

import typer

from toolstash.cli.importing import mcp, openapi, python

app = typer.Typer(
    name="import",
    help="""Make tools from an API, an MCP server or functions that exist.

    Example: toolstash import openapi openapi.yaml --as shop --reuse 60
    """,
    rich_markup_mode=None,
    no_args_is_help=True,
)
app.command("openapi")(openapi.import_openapi)
app.command("mcp")(mcp.import_mcp)
app.command("python")(python.import_python)
