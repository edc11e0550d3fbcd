"""toolstash import python."""

import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli.importing import options
from toolstash.cli.options import DEFAULT_FILE, AsJson
from toolstash.cli.output import CliError

if TYPE_CHECKING:
    from toolstash.client.functions import Function
    from toolstash.importers.offers import Candidate, Offer, Skipped

# So that the module can make its client before there is a gateway.
_NO_GATEWAY = {"TOOLSTASH_URL": "https://gateway.invalid", "TOOLSTASH_KEY": "none"}


def import_python(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="MODULE", help="A module's name, or its file.")],
    name: options.As,
    only: options.Only = None,
    excluded: options.Except = None,
    reuse: options.ReuseSeconds = None,
    shadow: options.Shadow = False,
    file: options.Into = DEFAULT_FILE,
    as_json: AsJson = False,
) -> None:
    """Make tools from the functions that a module decorates with @client.function.

    This imports the module, and so runs its top level. Only a function with read_only=True counts as
    read-only. The tools go to NAME.tools.yaml, which the agent file includes.

    \b
    Examples:
      toolstash import python shop.tools --as shop --reuse 60
      toolstash import python tools.py --as shop --only 'get_*'
    """
    from toolstash.cli.importing.saving import save_import

    selection = options.selection_of(only, excluded, None, "", reuse, shadow)
    save_import(context, _offer(_load(source)), selection, name, file, as_json)


def _load(source: str) -> ModuleType:
    folder, name = Path.cwd(), source
    if source.endswith(".py"):
        path = Path(source).resolve()
        folder = folder if path.is_relative_to(folder) else path.parent
        name = ".".join(path.relative_to(folder).with_suffix("").parts)
    sys.path.insert(0, str(folder))
    unset = {variable: value for variable, value in _NO_GATEWAY.items() if variable not in os.environ}
    os.environ.update(unset)
    try:
        with redirect_stdout(sys.stderr):
            return import_module(name)
    except (Exception, SystemExit) as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
        place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        raise CliError(f"Importing {name} failed{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(folder))
        for variable in unset:
            os.environ.pop(variable, None)


def _offer(module: ModuleType) -> "Offer":
    from toolstash.client.functions import DECORATED
    from toolstash.importers.offers import Offer

    held = {id(inspect.unwrap(each)) for each in vars(module).values() if inspect.isfunction(each)}
    decorated = {
        function.name: function
        for function in DECORATED
        if f"{function.original.__module__}.".startswith(f"{module.__name__}.")
        or id(inspect.unwrap(function.original)) in held
    }
    if decorated:
        return Offer(list(map(_entry, decorated.values())))
    note = "The module decorates no function, so these are its public ones. Put @client.function on each."
    return Offer(list(_public_functions(module)), notes=(note,))


def _public_functions(module: ModuleType) -> Iterator["Candidate | Skipped"]:
    from toolstash.client.functions import Function
    from toolstash.importers.offers import Skipped

    for name, member in vars(module).items():
        if inspect.isfunction(member) and member.__module__ == module.__name__ and not name.startswith("_"):
            try:
                yield _entry(Function(member, name))
            except TypeError as error:
                yield Skipped(name, str(error))


def _entry(function: "Function") -> "Candidate | Skipped":
    from toolstash.importers.offers import Skipped
    from toolstash.importers.python import tool_of

    try:
        function.check_annotations()
        return tool_of(function.name, function.original, function.claims_read_only)
    except TypeError as error:
        return Skipped(function.name, str(error))
    except Exception as error:  # Annotations are the user's own code, and may raise anything.
        cause = str(error).strip().rpartition("\n")[2].strip()
        return Skipped(function.name, f"its annotations can't be used: {type(error).__name__}: {cause}")
