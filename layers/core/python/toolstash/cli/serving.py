"""What `dev` and `demo` share: starting the local server, showing its log, and waiting for Ctrl-C."""

import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from toolstash.cli import output, phrases
from toolstash.cli.output import CliError, Styled
from toolstash.local.errors import LocalError
from toolstash.local.server import LocalServer

_IN_EVERY_RECORD = ("level", "location", "message", "service", "timestamp")


@contextmanager
def running(server: LocalServer) -> Iterator[None]:
    # Being told to stop is as orderly as Ctrl-C, which a shell's background jobs start out ignoring.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            with output.progress("Starting the local gateway"):
                stack.enter_context(server)
            yield
    except LocalError as error:
        raise CliError(str(error)) from None


def announce(server: LocalServer, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"url": server.url, "admin_key": server.admin_key}), flush=True)
        return
    output.say(Styled("toolstash is running.", "bold green"), " Ctrl-C stops it.\n")
    output.print_fields([("API", server.url), ("Console", server.console_url)])
    output.say("\nFor the CLI and the Python client, in another terminal:")
    output.say(Styled(f"  export TOOLSTASH_URL={server.url} TOOLSTASH_KEY={server.admin_key}\n", "cyan"))
    output.say(
        "That is an admin key. Its calls are all for the one person `default`, unless they name another.\n"
    )


def wait_for_interrupt() -> None:
    while True:
        signal.pause()


def pass_log_on(line: str) -> None:
    print(output.printable(line), file=sys.stderr, flush=True)


def summarise_log(line: str) -> None:
    """Shows calls and trouble, and leaves out metrics and the rest."""
    match _parse(line):
        case {"message": "call"} as call:
            output.say(*_call_line(call))
        case {"level": "WARNING" | "ERROR" | "CRITICAL"} as record:
            output.warn(_trouble_text(record))
        case None:
            output.note(line)


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _trouble_text(record: dict[str, Any]) -> str:
    details = (f"{name}={value}" for name, value in record.items() if name not in _IN_EVERY_RECORD)
    return " ".join([str(record.get("message")), *details])


def _call_line(call: dict[str, Any]) -> list[str | Styled]:
    cache, status = str(call.get("cache")), str(call.get("status"))
    why = f" ({call['reason']})" if call.get("reason") not in (None, "reuse_off") else ""
    if call.get("prefetched_after"):
        cache, why = "prefetch", ""
    check = call.get("check")
    return [
        Styled(time.strftime("%H:%M:%S  "), "dim"),
        f"{call.get('tool')!s:<20} ",
        Styled(f"{cache + why:<19}", phrases.CACHE_STYLES.get(cache, "")),
        f"{round(call.get('duration_ms') or 0):>6} ms",
        Styled(f"  {check}" if check else "", "red" if check == "different" else "green"),
        Styled(
            "" if status == "succeeded" else f"  {call.get('error') or status}",
            "red" if status == "failed" else "cyan",
        ),
    ]
