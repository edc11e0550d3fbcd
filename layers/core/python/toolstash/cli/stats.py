"""toolstash stats."""

from collections import Counter
from typing import Annotated, Any

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import find_agent
from toolstash.cli.options import AgentName, AsJson
from toolstash.cli.output import Column, Styled, note, print_json, print_table, progress, say
from toolstash.protocol.replies import ANOTHER_ACCOUNT

_TITLES = ("Calls", "Failed", "Hits", "Hit rate", "Time saved", "Cost", "Cost saved")
Figures = dict[str, Any]


def stats(
    hours: Annotated[int, typer.Option(metavar="N", min=1, max=720, help="How far back to look.")] = 24,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Show what the cache saved, and why calls missed.

    With --json it prints the figures in all, by tool, and by tool and hour.

    \b
    Examples:
      toolstash stats
      toolstash stats --hours 168 --json
    """
    agent = find_agent(agent_name)
    with progress("Counting calls"):
        counted = agent.ask("GET", "stats", hours=hours)
    if as_json:
        print_json({name: counted[name] for name in ("items", "tools", "total", "counted_until")})
    elif counted["items"]:
        say(Styled(f"{agent.name}, last {phrases.count(hours, 'hour')}\n", "bold"))
        _print_tools(counted["tools"], counted["total"])
        _print_misses(counted["total"])
        _print_previews(counted["total"])
        _print_prefetches(counted["tools"])
        _print_checks(counted["tools"], counted["total"])
        if until := counted["counted_until"]:
            note(f"Calls since {phrases.moment(until)} are still being counted.")
    else:
        note(f"{agent.name} has had no calls in the last {phrases.count(hours, 'hour')}.")


def _print_tools(tools: dict[str, Figures], total: Figures) -> None:
    busiest = sorted(tools, key=lambda tool: (-tools[tool]["calls"], tool))
    rows: list[list[Any]] = [[tool, *_cells(tools[tool])] for tool in busiest]
    if len(rows) > 1:
        rows.append([Styled(cell, "bold") for cell in ("All tools", *_cells(total))])
    print_table(["Tool", *(Column(title, is_number=True) for title in _TITLES)], rows)


def _cells(figures: Figures) -> list[str]:
    return [
        f"{figures['calls']:,}",
        f"{figures['failed']:,}",
        f"{figures['hits']:,}",
        "-" if figures["hit_rate"] is None else f"{figures['hit_rate']:.0%}",
        phrases.span(figures["saved_ms"] / 1000) if figures["hits"] else "-",
        phrases.dollars(figures["cost"]),
        phrases.dollars(figures["saved_cost"]),
    ]


def _print_misses(total: Figures) -> None:
    failures: Counter[str] = Counter(total["failed_misses"])
    misses: Counter[str] = Counter(total["misses"])
    if misses := misses - failures + Counter(failed=failures.total()):
        say(Styled("\nMisses: ", "bold"), _ranked(misses).replace("_", " "))
    if total["stale"]:
        say(Styled("Served stale during outages: ", "bold"), f"{total['stale']:,}")
    if writers := Counter({phrases.writer(name): count for name, count in total["invalidated_by"].items()}):
        say(Styled("Invalidated by: ", "bold"), _ranked(writers))
        say("`toolstash advise` says whether other `reads` and `writes` would keep more results.")
    if ANOTHER_ACCOUNT in total["invalidated_by"]:
        say("If accounts have no data in common, `accounts: separate` keeps their writes apart.")


def _print_previews(total: Figures) -> None:
    if total.get("previews"):
        held = f"{total['held_chars']:,} held back by {phrases.count(total['previews'], 'preview')}"
        say(
            Styled("\nCharacters saved: ", "bold"),
            f"{total['saved_chars']:,} ({held}, less {total['read_chars']:,} read afterwards)",
        )


def _print_prefetches(tools: dict[str, Figures]) -> None:
    rows = []
    for tool, figures in tools.items():
        # A gateway of an earlier release doesn't count these.
        for after, fetched in figures.get("prefetched_after", {}).items():
            used = figures["used_after"].get(after, 0)
            rows.append([tool, after, f"{fetched:,}", f"{used:,}", f"{min(used / fetched, 1):.0%}"])
    if rows:
        say()
        numbers = (Column(title, is_number=True) for title in ("Fetched", "Used", "Share used"))
        print_table(["Fetched ahead", "After", *numbers], rows)


def _print_checks(tools: dict[str, Figures], total: Figures) -> None:
    if total["checked"]:
        say(Styled("\nChecked hits: ", "bold"), f"{total['checked']:,}, of which {total['wrong']:,} wrong")
    if total["checked"] and total["hit_rate"] is None:
        say("In shadow no call is a hit. `toolstash advise` says what reuse would save, and how to get more.")
    if wrong := +Counter({tool: figures["wrong"] for tool, figures in tools.items()}):
        say(Styled("Wrong: ", "bold red"), _ranked(wrong), ". See `toolstash calls --check different`.")


def _ranked(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in counts.most_common())
