"""toolstash import: one command for each kind of source."""

import typer

app = typer.Typer(
    name="import",
    help="Make tools from an API, an MCP server or functions that exist.",
    rich_markup_mode=None,
    no_args_is_help=True,
)
