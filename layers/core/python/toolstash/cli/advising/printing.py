"""Backtests and advice, as people read them."""

import json
from typing import Any

from toolstash.cli import phrases
from toolstash.cli.output import Column, Styled, note, print_table, say

_FIGURES = ("Reads", "Hits", "Wrong", "Unknown", "Time saved", "Cost saved")
_MOST_WRONG_SHOWN = 5


def print_backtest(agent: str, found: dict[str, Any]) -> None:
    if _print_heading(agent, found["covered"]):
        _print_figures(found, found["covered"])
        if found["total"]["wrong"]:
            note("`toolstash advise` looks for the writes behind wrong answers.")


def print_advice(agent: str, advice: dict[str, Any]) -> None:
    _print_heading(agent, advice["covered"])
    if advice["contradictions"]:
        say(Styled("The history contradicts the definition", "bold red"))
        for each in advice["contradictions"]:
            say(
                f"  {each['message']} ",
                Styled(f"See call {each['calls'][0]}." if each["calls"] else "", "dim"),
            )
        say()
    said = {each["message"] for each in advice["contradictions"]}
    for proposal in advice["proposals"]:
        say(Styled(proposal["summary"], "bold"))
        for change in proposal["changes"]:
            place, value = ".".join(change["path"]), change["value"]
            line = (
                f"  - {place}" if value is None else f"  + {place}: {json.dumps(value, ensure_ascii=False)}"
            )
            say(Styled(line, "red" if value is None else "green"))
        for sentence in (each for each in proposal["evidence"] if each not in said):
            say(f"  {sentence}")
        say()
    if advice["notes"]:
        say(Styled("Not proposed", "bold"))
        for each in advice["notes"]:
            say("  ", f"`{each['tool']}`: " if each["tool"] else "", each["message"])
        say()
    if not advice["proposals"]:
        say("There is nothing to propose.")
        return
    before = advice["before"]["total"]
    hits = phrases.count(before["hits"], "hit")
    say(Styled("Backtest with all of it", "bold"), f" (without: {hits}, {before['wrong']:,} wrong)")
    _print_figures(advice["backtest"], advice["covered"])
    say("\nThis is evidence and not proof: it knows only the calls that were made. `verify` keeps checking.")


def _print_heading(agent: str, covered: dict[str, Any]) -> bool:
    if not covered["calls"]:
        note(f"{agent} has no calls in its history.")
        return False
    period = f"{phrases.moment(covered['since'])} to {phrases.moment(covered['until'])}"
    say(Styled(f"{agent}, {phrases.count(covered['calls'], 'call')} from {period}\n", "bold"))
    return True


def _print_figures(found: dict[str, Any], covered: dict[str, Any]) -> None:
    tools, total = found["tools"], found["total"]
    rows = [[tool, *_cells(tools[tool])] for tool in sorted(tools, key=lambda tool: -tools[tool]["reads"])]
    if len(rows) != 1:
        rows.append([Styled("All tools", "bold"), *_cells(total, "bold")])
    print_table(["Tool", *(Column(title, is_number=True) for title in _FIGURES)], rows)
    if found["wrong_calls"]:
        say(Styled("\nThe latest wrong answers", "bold"))
    for call in found["wrong_calls"][:_MOST_WRONG_SHOWN]:
        say(f"  {call['tool']}: call {call['id']} would have got the result of {call['stored_by']}")
    why_unknown = "the recorded call was a hit itself"
    if fetched := total["prefetched"]:
        say(f"\nOf {fetched:,} results fetched ahead, {total['prefetches_used']:,} would have been used.")
        why_unknown += ", or would have been fetched ahead"
    if total["unknown"]:
        say(f"\n{phrases.count(total['unknown'], 'hit')} can't be judged, most often because {why_unknown}.")
    if covered["without_arguments"]:
        calls = phrases.count(covered["without_arguments"], "call")
        say(f"\nThe history lacks the arguments of {calls}. Records that need those count as undeclared.")


def _cells(figures: dict[str, Any], style: str = "") -> list[Styled]:
    return [
        Styled(f"{figures['reads']:,}", style),
        Styled(f"{figures['hits']:,}", style),
        Styled(f"{figures['wrong']:,}", "bold red" if figures["wrong"] else style),
        Styled(f"{figures['unknown']:,}", style),
        Styled(phrases.span(figures["saved_ms"] / 1000) if figures["hits"] else "-", style),
        Styled(phrases.dollars(figures["saved_cost"]), style),
    ]
