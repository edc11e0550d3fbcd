"""toolstash console."""

import html
import tempfile
import time
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from toolstash.cli.connection import connect
from toolstash.cli.output import note, progress, say

SECONDS_FOR_THE_BROWSER = 8


def console(
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Open the web console in a browser, signed in.

    \b
    Examples:
      toolstash console
      toolstash console --no-open
    """
    connection = connect()
    address = f"{connection.url}/console/"
    say(address)
    if no_open or not _open(f"{address}#key={quote(connection.key, safe='')}"):
        note("Open it, and sign in with an admin key. `toolstash keys create --admin` makes one.")


def _open(address: str) -> bool:
    """Goes through a private file, as other users of the machine can read a browser's command line."""
    import webbrowser

    with tempfile.TemporaryDirectory(prefix="toolstash-") as folder:
        page = Path(folder) / "sign-in.html"
        page.touch(mode=0o600)
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(address)}">')
        if not webbrowser.open(page.as_uri()):
            return False
        with progress("Opening the browser"):
            time.sleep(SECONDS_FOR_THE_BROWSER)
    return True
