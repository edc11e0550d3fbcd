"""toolstash stats."""

from collections import Counter, defaultdict
from typing import Annotated, Any

import typer

from toolstash.cli import phrases
from toolstash.cli.connection import find_agent
from toolstash.cli.options import AgentName, AsJson
from toolstash.cli.output import Column, Styled, note, print_json, print_table, progress, say

_FIGURES = ("Calls", "Hits", "Hit rate", "Time saved", "Cost", "Cost saved")
Items = list[dict[str, Any]]


def stats(
    hours: Annotated[int, typer.Option(metavar="N", min=1, max=720, help="How far back to look.")] = 24,
    agent_name: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Show what the cache saved, and why calls missed.

    With --json it prints one item for each tool and hour.

    \b
    Examples:
      toolstash stats
      toolstash stats --hours 168 --json
    """
    agent = find_agent(agent_name)
    with progress("Counting calls"):
        items = agent.items("stats", hours=hours)
    if as_json:
        print_json({"items": items})
    elif items:
        say(Styled(f"{agent.name}, last {phrases.count(hours, 'hour')}\n", "bold"))
        _print_tools(items)
        _print_misses(items)
    else:
        note(f"{agent.name} has had no calls in the last {phrases.count(hours, 'hour')}.")


def _print_tools(items: Items) -> None:
    by_tool: dict[str, Items] = defaultdict(list)
    for item in items:
        by_tool[item["tool"]].append(item)
    busiest = sorted(by_tool, key=lambda tool: (-_total(by_tool[tool], "calls"), tool))
    rows: list[list[Any]] = [[tool, *_figures(by_tool[tool])] for tool in busiest]
    if len(rows) > 1:
        rows.append([Styled(cell, "bold") for cell in ("All tools", *_figures(items))])
    print_table(["Tool", *(Column(title, is_number=True) for title in _FIGURES)], rows)


def _figures(items: Items) -> list[str]:
    hits = _total(items, "hits")
    reusable = hits + _tally(items, "misses").total()
    return [
        f"{_total(items, 'calls'):,}",
        f"{hits:,}",
        f"{hits / reusable:.0%}" if reusable else "-",
        phrases.span(_total(items, "saved_ms") / 1000) if hits else "-",
        phrases.dollars(_total(items, "cost")),
        phrases.dollars(_total(items, "saved_cost")),
    ]


def _print_misses(items: Items) -> None:
    if misses := _tally(items, "misses"):
        say(Styled("\nMisses: ", "bold"), _ranked(misses).replace("_", " "))
    if writers := _tally(items, "invalidated_by"):
        say(Styled("Invalidated by: ", "bold"), _ranked(writers))
        say("Declaring `reads` and `writes` keeps the results that a write can't change.")


def _ranked(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in counts.most_common())


def _total(items: Items, figure: str) -> float:
    total: float = sum(item[figure] for item in items)
    return total


def _tally(items: Items, figure: str) -> Counter[str]:
    return sum((Counter(item[figure]) for item in items), Counter())
