"""Reading a secret or a key, which never comes from the command line: that is kept in shell history."""

import json
import sys

import typer

from toolstash.cli.output import CliError


def ask_privately(label: str) -> str:
    """From a hidden prompt on a terminal, and otherwise from stdin."""
    if sys.stdin.isatty():
        return str(typer.prompt(label, hide_input=True, err=True))
    return typed_text(sys.stdin.buffer.read(), "stdin")


def typed_text(data: bytes, source: str) -> str:
    """Without the line break that `echo` and editors add."""
    try:
        return data.decode(json.detect_encoding(data)).rstrip("\r\n")
    except UnicodeDecodeError:
        raise CliError(f"{source} is not text. Give binary data as base64.") from None
