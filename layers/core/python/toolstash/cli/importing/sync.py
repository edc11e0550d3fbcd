"""toolstash sync."""

import os
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from toolstash.cli import importing
from toolstash.cli.options import DEFAULT_FILE, FAILED
from toolstash.cli.output import CliError, complain


def sync(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The agent file.")] = DEFAULT_FILE,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing, and exit with 1 if a source has changed.")
    ] = False,
) -> None:
    """Repeat every import of an agent file, with its source and options.

    \b
    Examples:
      toolstash sync
      toolstash sync --check agents/shop.yaml
    """
    from toolstash.definitions.files import GENERATED_MARK, included_paths, load_checked, read_source
    from toolstash.importers.offers import CannotImport

    texts = {path: path.read_text("utf-8-sig", "replace") for path in included_paths(read_source(file))}
    generated = {path: text for path, text in texts.items() if GENERATED_MARK in text}
    if not generated:
        raise CliError(f"{file} includes no file that an import wrote.")
    failures = 0
    for path, text in generated.items():
        try:
            _repeat(file, path, text, check)
        except SystemExit as end:
            failures += bool(end.code)
        except (CliError, CannotImport, OSError) as error:
            complain(f"{path}: {error}")
            failures += 1
    if failures:
        raise typer.Exit(FAILED)
    # The user's own settings may be for a tool that has now gone.
    load_checked(file)


def _repeat(agent_file: Path, path: Path, text: str, only_comparing: bool) -> None:
    """Runs the import as a command of its own, which ends with SystemExit."""
    from toolstash.cli.importing.repeating import ONLY_COMPARING, REPEATING, repeat_in

    name = path.name.removesuffix(".tools.yaml")
    if name == path.name or path.parent != agent_file.parent:
        raise CliError("An import writes NAME.tools.yaml beside the agent file, and this has been moved.")
    try:
        repeat = repeat_in(text)
    except ValueError as error:
        raise CliError(f"The comments at its top can't be read: {error}.") from None
    if repeat is None:
        raise CliError(
            "It doesn't name its source, so run its import yourself. "
            "A source isn't written down if it is stdin or may hold a credential, and wasn't before 0.3.0."
        )
    folder = agent_file.parent / repeat.folder
    if not folder.is_dir():
        # On another machine, a URL still works.
        folder = agent_file.parent
    words = [*repeat.words, "--as", name, "--file", os.path.relpath(agent_file.resolve(), folder.resolve())]
    with chdir(folder):
        importing.app(
            args=words, prog_name="toolstash import", obj=ONLY_COMPARING if only_comparing else REPEATING
        )
