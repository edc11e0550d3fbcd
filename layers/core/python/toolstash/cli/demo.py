"""`toolstash demo`."""

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from toolstash.cli import output
from toolstash.cli.options import Port
from toolstash.cli.output import CliError, Column, Styled

if TYPE_CHECKING:
    from toolstash.local.sample.tour import Measurement

_SECONDS_BETWEEN_CALLS = 0.7


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Keep running, with traffic to watch in the console.")
    ] = False,
    port: Port = 0,
    as_json: Annotated[
        bool,
        typer.Option(
            "--json", help="Print the steps as JSON; with --serve, one line with url and admin_key."
        ),
    ] = False,
) -> None:
    """Show the cache at work on a sample shop, all on this machine.

    \b
    Examples:
      toolstash demo
      toolstash demo --serve
    """
    if serve:
        with suppress(KeyboardInterrupt):
            _serve(port, as_json)
    else:
        _tour(port, as_json)


def _serve(port: int, as_json: bool) -> None:
    from toolstash.cli import serving
    from toolstash.local.sample.stage import open_shop
    from toolstash.local.sample.traffic import make_a_call, open_with_one_of_each
    from toolstash.local.server import LocalServer
    from toolstash.local.timer import every

    server = LocalServer(port=port)
    with serving.running(server), open_shop(server) as (_, client):
        with output.progress("Making the first calls"):
            open_with_one_of_each(client)
        serving.announce(server, as_json)
        with every(_SECONDS_BETWEEN_CALLS, lambda: make_a_call(client)):
            serving.wait_for_interrupt()


def _tour(port: int, as_json: bool) -> None:
    from toolstash.cli import serving
    from toolstash.local.sample.stage import open_shop
    from toolstash.local.sample.tour import take_tour
    from toolstash.local.server import LocalServer

    server = LocalServer(port=port)
    with serving.running(server), open_shop(server) as (shop, client), output.progress("Calling the shop"):
        measurements = list(take_tour(shop, client))
    if as_json:
        output.print_json({"items": [asdict(each) | {"holds": each.holds} for each in measurements]})
    else:
        _show(measurements)
    if broken := [each.step.title for each in measurements if not each.holds]:
        raise CliError(f"These steps didn't go as they should: {', '.join(broken)}.")


def _show(measurements: list["Measurement"]) -> None:
    from toolstash.local.sample.shop import SECONDS_PER_REQUEST

    delay = f"{SECONDS_PER_REQUEST * 1000:.0f} ms"
    output.say(f"A support agent calls a shop's API through toolstash. The shop takes {delay}.\n")
    numbers = [Column("Runs", is_number=True), Column("ms", is_number=True)]
    output.print_table(["Step", "Call", "Cache", "Answer", *numbers], map(_row, measurements))
    calls, runs = sum(each.step.callers for each in measurements), sum(each.runs for each in measurements)
    output.say(f"\n{calls} calls reached the shop {runs} times. All of it ran on this machine, just now.")
    output.say("After the list, a rule fetched each order's parcel before it was asked for.")
    output.say("See it in the console with ", Styled("toolstash demo --serve", "cyan"))
    output.say("Start an agent of your own with ", Styled("toolstash init", "cyan"))


def _row(measured: "Measurement") -> list[str | Styled]:
    step = measured.step
    if step.callers == 1:
        cache = ": ".join([*measured.cache, *measured.reasons])
    else:
        misses, hits = (measured.cache.get(status, 0) for status in ("miss", "hit"))
        cache = f"{misses} miss, {hits} hits"
    colour = "red" if not measured.holds else "green" if "hit" in measured.cache else "yellow"
    answers = ", ".join(measured.answers)
    call = f"{step.tool} {step.order_id}"
    return [
        step.title,
        call,
        Styled(cache, colour),
        answers,
        str(measured.runs),
        f"{measured.milliseconds:,}",
    ]
