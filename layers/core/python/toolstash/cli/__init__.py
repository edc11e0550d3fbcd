"""The `toolstash` command. Commands import what is heavy when they run, which keeps --help quick."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from toolstash.cli import (
    accounts,
    advising,
    applying,
    browser,
    caches,
    calling,
    checking,
    demo,
    dev,
    doctor,
    history,
    importing,
    invalidating,
    keys,
    listings,
    login,
    secrets,
    starter,
    stats,
    testing,
    upkeep,
    versions,
)
from toolstash.cli.importing import sync
from toolstash.cli.output import CliError, complain, note

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"toolstash {version('toolstash')}")
        raise typer.Exit


@app.callback()
def _toolstash(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A gateway that runs AI agents' tools, and reuses results where that is right.

    \b
    To begin:
      toolstash demo              see it work on a sample
      toolstash init              write agent.yaml
      toolstash dev agent.yaml    serve it on this machine

    Commands find the gateway through TOOLSTASH_URL and TOOLSTASH_KEY, or the saved login.
    """


_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "init": starter.init,
    "check": checking.check,
    "sync": sync.sync,
    "dev": dev.dev,
    "login": login.login,
    "doctor": doctor.doctor,
    "diff": applying.diff,
    "apply": applying.apply,
    "export": applying.export,
    "versions": versions.versions,
    "rollback": versions.rollback,
    "agents": listings.agents,
    "tools": listings.tools,
    "call": calling.call,
    "connect": accounts.connect,
    "connections": accounts.connections,
    "disconnect": accounts.disconnect,
    "test": testing.run_tests,
    "clear": caches.clear,
    "invalidate": invalidating.invalidate,
    "calls": history.calls,
    "stats": stats.stats,
    "backtest": advising.backtest,
    "advise": advising.advise,
    "approve": calling.approve,
    "deny": calling.deny,
    "erase": upkeep.erase,
    "restored": upkeep.restored,
    "console": browser.console,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
for _group in (importing.app, caches.app, secrets.app, keys.app):
    app.add_typer(_group)


def main(arguments: Sequence[str] | None = None) -> None:
    # A terminal that can't show a character gets its escape, and no crash.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # httpx would load its own command line, with click, rich and pygments: a seventh of a call's time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Python's last collections would go through all that was imported, to free what the exit frees anyway.
    atexit.register(gc.freeze)
    try:
        app(args=arguments, prog_name="toolstash")
    except Exception as error:
        if os.environ.get("TOOLSTASH_DEBUG"):
            raise
        _report(error)
        sys.exit(1)


def _report(error: Exception) -> None:
    from toolstash.client import ToolstashError
    from toolstash.definitions.files import AgentFileError
    from toolstash.importers.offers import CannotImport

    if isinstance(error, AgentFileError):
        note(str(error))
    elif isinstance(error, ToolstashError):
        complain(str(error))
        if error.status == 401:
            note("Check TOOLSTASH_KEY, or run `toolstash login` again.")
    elif isinstance(error, OSError) and error.filename:
        complain(f"{error.filename}: {error.strerror}")
    elif isinstance(error, CliError | CannotImport | OSError):
        complain(str(error))
    else:
        complain(f"Unexpected {type(error).__name__}: {error}")
        note("Set TOOLSTASH_DEBUG=1 to see where.")
