"""A FastMCP server with a notebook for each bearer token. Run in the `peers` environment: notes.py PORT."""

import sys
from collections import defaultdict
from typing import Annotated

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.dependencies import get_http_request
from fastmcp.utilities.types import Image
from pydantic import Field

server = FastMCP("notes", list_page_size=2)
notebooks = defaultdict(list)
READ_ONLY = {"readOnlyHint": True}


def notebook():
    return notebooks[get_http_request().headers.get("Authorization")]


@server.tool(annotations=READ_ONLY)
def list_notes() -> dict:
    """List the notes."""
    return {"notes": notebook()}


@server.tool
def add_note(text: str) -> int:
    """Add a note, and say how many there are."""
    if not text:
        raise ToolError("A note needs some text.")
    notebook().append(text)
    return len(notebook())


@server.tool(annotations=READ_ONLY)
def get_region(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> dict:
    """Say how the request named its region, and its era."""
    headers = get_http_request().headers
    return {"header": headers.get("Mcp-Param-Region"), "version": headers.get("MCP-Protocol-Version")}


@server.tool(annotations=READ_ONLY)
def get_logo() -> Image:
    """Get the logo."""
    return Image(data=b"\x89PNG logo", format="png")


@server.tool
async def ask_name(context: Context) -> str:
    """Ask the user for their name."""
    return str(await context.elicit("Your name?", str))


if __name__ == "__main__":
    server.run(
        transport="http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False, log_level="error"
    )
