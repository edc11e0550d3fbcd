"""Properties of a conversation's text, for any entries and any budget."""

import json
import re
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from toolstash.definitions.jsontext import encode
from toolstash.rules.context import CUT, Entry, budget_for, compose

NOW = 1_800_000_000
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)

PLAIN = Entry("get_order", "{}", '"shipped"', NOW, "prefer")
FRAME, _ = compose([PLAIN], 10_000, NOW)
pieces = st.sampled_from([FRAME, *FRAME.splitlines(), *'\n\r\x0b\x1c\x85\u2028\u2029<"\\😀'])
texts = st.builds(
    lambda parts, times: "".join(parts) * times,
    st.lists(pieces | st.text(max_size=10), max_size=5),
    st.sampled_from([1, 1, 1, 10, 400]),
)
entries = st.builds(
    Entry,
    tool=st.sampled_from(["a", "get_order", "x" * 64]),
    arguments=texts.map(lambda text: encode({text[:20]: text})),
    result=texts.map(encode),
    fetched_at=st.integers(NOW - 86_400, NOW),
    guidance=st.sampled_from(["prefer", "fresh", "outdated", "passing", "done", "attempted"]),
    note=st.none() | texts,
)
conversations = st.lists(entries, max_size=8)
budgets = st.integers(0, 700) | st.integers(0, 5_000) | st.just(120_000)


@pytest.mark.parametrize(("tokens", "budget"), [(200_000, 120_000), (0, 0), (1, 0), (7, 4), (8_192, 4_915)])
def test_the_budget_is_fifteen_percent_at_four_characters_a_token(tokens, budget):
    assert budget_for(tokens) == budget


@seeded
@given(conversations, budgets)
def test_the_text_keeps_to_the_budget_and_drops_only_the_oldest(newest_first, budget):
    text, shown = compose(newest_first, budget, NOW)

    assert len(text) <= budget
    assert [each.entry for each in reversed(shown)] == newest_first[: len(shown)]


@seeded
@given(entries, conversations, budgets)
def test_the_newest_entry_is_kept_wherever_its_frame_fits(newest, older, budget):
    mark = CUT if newest.note else None
    _, least = compose([replace(newest, arguments=CUT, result=CUT, note=mark)], budget, NOW)
    _, shown = compose([newest, *older], budget, NOW)

    if least or budget >= 400:
        assert shown[-1].entry == newest


@seeded
@given(conversations, st.integers(400, 120_000))
def test_no_value_can_pass_for_the_frame(newest_first, budget):
    text, shown = compose(newest_first, budget, NOW)
    entry = r'<call tool="(\w+)" fetched_at="[^"]+">\n[^<\n]+\narguments: [^<\n]+\nresult: [^<\n]+\n</call>\n'
    whole = rf"<tool_results>\n[^<\n]+\n(?:{entry})+</tool_results>\nCurrent time: \S+"

    assert re.fullmatch(whole, text) if newest_first else text == ""
    assert re.findall(entry, text) == [each.entry.tool for each in shown]
    assert len(text.splitlines()) == (4 + 5 * len(shown) if shown else 0)


@seeded
@given(entries, budgets)
def test_a_value_is_exact_or_marked_as_cut(entry, budget):
    for each in compose([entry], budget, NOW)[1]:
        values = [line.partition(": ")[2] for line in each.text.splitlines()[2:4]]
        assert each.truncated == any(value.endswith(CUT) for value in values)
        for value, original in zip(values, (entry.arguments, entry.result), strict=True):
            assert value.endswith(CUT) or json.loads(value) == json.loads(original)


@seeded
@given(entries, conversations, st.integers(2_000, 120_000))
def test_an_entry_that_evicts_nothing_leaves_the_earlier_text_unchanged(new, earlier, budget):
    before, shown_before = compose(earlier, budget, NOW)
    after, shown_after = compose([new, *earlier], budget, NOW + 600)

    if len(shown_after) > len(shown_before):
        assert after.startswith(before.partition("</tool_results>")[0])


def test_a_long_result_leaves_half_of_the_room_to_others():
    long = replace(PLAIN, result=encode("x" * 300_000))
    text, shown = compose([long, *[PLAIN] * 1_000], 120_000, NOW)

    assert shown[-1].truncated
    assert len(shown[-1].text) <= 60_000
    assert 119_800 < len(text) <= 120_000


def test_an_endless_conversation_is_read_only_one_entry_past_what_fits():
    numbers = count()
    _, shown = compose((PLAIN for _ in numbers), 5_000, NOW)

    assert next(numbers) == len(shown) + 1
