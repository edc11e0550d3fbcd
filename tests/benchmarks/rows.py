"""What the benchmark prints."""

from dataclasses import dataclass

from rich import box
from rich.table import Table


@dataclass(frozen=True)
class Row:
    measure: str
    # toolstash's, then Powertools' and FastMCP's where they take part.
    figures: list
    target: str = ""
    met: bool = True
    # toolstash's figure over each peer's.
    ratios: str = ""


def compared(measure, figures, form, at_most=None):
    ours, *peers = figures
    return Row(
        measure,
        [form.format(figure) for figure in figures],
        "" if at_most is None else f"at most {form.format(at_most)}",
        at_most is None or ours <= at_most,
        " / ".join(f"{ours / peer:.2f}" for peer in peers),
    )


def table_of(rows):
    columns = ("Measure", "Target", "toolstash", "Powertools", "FastMCP", "Ours over theirs", "")
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        verdict = ("[green]met" if row.met else "[bold red]MISSED") if row.target else ""
        table.add_row(row.measure, row.target, *[*row.figures, "", ""][:3], row.ratios, verdict)
    return table
