"""The examples in docs/reuse.md do what the page says."""

import json
import re
from pathlib import Path

import pytest

from tests.support.tools import read, served, write
from toolstash.definitions.files import read_agent_file

PAGE = (Path(__file__).parents[2] / "docs" / "reuse.md").read_text(encoding="utf-8")


def table(first_heading):
    """Its rows, the headings first."""
    [lines] = re.findall(rf"^\| {first_heading} \|.*\n(?:\|.*\n)+", PAGE, re.MULTILINE)
    headings, _, *rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines.splitlines()]
    return [headings, *rows]


def test_the_opening_calls_are_served_as_shown(stack, tmp_path):
    [example] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    file = tmp_path / "agent.yaml"
    file.write_text(example)
    stack.apply(**read_agent_file(file).document | {"agent": stack.agent})

    for person, tool, order, status, reason, _why in table("Person")[1:]:
        cache = stack.call(tool, {"order_id": order}, person=person)["cache"]
        assert (cache["status"], cache["reason"] or "") == (status, reason)


def test_the_pairs_of_inputs_are_the_same_or_not_as_shown(stack, upstream):
    stack.apply(tools={"read": read(upstream)})

    for number, (*pair, same) in enumerate(table("One call")[1:]):
        calls = [stack.call("read", json.loads(text), person=f"user-{number}") for text in pair]
        assert served(calls[1]) == {"yes": "hit", "no": "cold"}[same], pair


@pytest.mark.parametrize("row", [1, 2, 3])
def test_writes_reach_reads_as_shown(stack, upstream, row):
    def records(cell):
        return None if cell.startswith("No ") else json.loads(cell.partition(": ")[2])

    rows = table("The read has")
    writers = {f"write_{column}": write(upstream, writes=records(rows[0][column])) for column in (1, 2, 3)}
    stack.apply(tools={"read": read(upstream, reads=records(rows[row][0])), **writers})
    stack.call("read", {"id": 1})

    for writer, shown in zip(writers, rows[row][1:], strict=True):
        stack.call(writer, {"id": 1})
        assert served(stack.call("read", {"id": 1})) == ("hit" if shown == "kept" else "invalidated")
