"""toolstash check."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolstash.cli import phrases
from toolstash.cli.options import DEFAULT_FILE, FAILED, AsJson
from toolstash.cli.output import Styled, note, print_json, progress, say

if TYPE_CHECKING:
    from toolstash.definitions.files import AgentFile, Located


def check(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="Agent files.  [default: agent.yaml]")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check agent files, with no gateway or network.

    \b
    Examples:
      toolstash check
      toolstash check --strict agents/*.yaml
    """
    from toolstash.definitions.files import AgentFileError

    errors: list[Located] = []
    warnings: list[Located] = []
    for path in files or [DEFAULT_FILE]:
        try:
            file, advice = load(path)
        except AgentFileError as error:
            errors.extend(error.problems)
            continue
        warnings.extend(advice)
        if not as_json:
            tools = phrases.count(len(file.document.get("tools", ())), "tool")
            say(f"{path} is ", Styled("valid", "green"), f": agent {file.document['agent']}, {tools}")
    if as_json:
        print_json({"errors": as_objects(errors), "warnings": as_objects(warnings)})
    else:
        print_warnings(warnings)
        for problem in errors:
            note(Styled(f"{problem.position}: ", "bold"), str(problem.finding))
    if errors or (strict and warnings):
        raise typer.Exit(FAILED)


def load(path: Path) -> tuple["AgentFile", list["Located"]]:
    from toolstash.definitions.files import load_checked
    from toolstash.runners.code.runner import syntax_error

    with progress(f"Checking {path}"):
        return load_checked(path, syntax_error)


@contextmanager
def placing_errors_in(file: "AgentFile") -> Iterator[None]:
    """Gives each of the server's findings its file and line."""
    from toolstash.client import ToolstashError

    try:
        yield
    except ToolstashError as error:
        if not error.errors:
            raise
        raise file.refusal(error.errors) from None


def print_warnings(warnings: Iterable["Located"]) -> None:
    for warning in warnings:
        note(Styled(f"{warning.position}: ", "bold"), Styled("warning: ", "yellow"), str(warning.finding))


def as_objects(problems: Iterable["Located"]) -> list[dict[str, Any]]:
    return [
        {
            "file": str(problem.path),
            "line": problem.line,
            "place": problem.finding.dotted_place,
            "message": problem.finding.message,
        }
        for problem in problems
    ]
