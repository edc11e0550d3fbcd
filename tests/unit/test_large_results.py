"""Previews of long results, and the parts that a reader gets."""

import json
import re
import time
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from toolstash.definitions.findings import Invalid
from toolstash.definitions.jsontext import decode, encode
from toolstash.definitions.reading import Reading
from toolstash.rules.large_results.finding import Search
from toolstash.rules.large_results.parts import part_of
from toolstash.rules.large_results.previews import preview_of
from toolstash.rules.large_results.readable import text_of
from toolstash.rules.large_results.selecting import select_from

ID = "0" * 28 + "-200"
SEEDED = settings(max_examples=120, derandomize=True, deadline=None, database=None)
TEXTS = st.one_of(
    st.text(max_size=30),
    st.builds(str.__mul__, st.text('ab 1.\n"\\\x00é😀İ},', max_size=12), st.integers(1, 300)),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(TEXTS, inner, max_size=12),
    max_leaves=25,
)
ISSUES = [
    {"id": 9000 + n, "title": f"Issue {n}", "user": {"login": f"u{n % 7}"}, "body": "words " * 100}
    for n in range(200)
]
LOG = "".join(
    f"2030-01-01T10:{n // 60:02}:{n % 60:02}Z {'ERROR disk full' if n == 700 else 'INFO served'} job={n}\n"
    for n in range(2000)
)


def preview(value, limit=12_000):
    drawn = preview_of(value, len(text_of(value)), limit)
    return drawn.value, drawn.notice(ID)


def read(value, room=2_000, **asked):
    return part_of(value, Reading(**asked), room)


def pages(value, room, **asked):
    offset = 0
    while offset is not None:
        result, offset = read(value, room, offset=offset, **asked)
        assert len(encode(result)) <= room
        yield result


@SEEDED
@given(VALUES, st.integers(50, 3_000))
@example("\x00" * 500, 50)
@example(10**400, 50)
@example(json.dumps(ISSUES[:3], indent=2), 300)
def test_paging_gives_back_every_character(value, room):
    got = list(pages(value, room))
    if len(got) == 1 and got[0] == value:
        return
    assert "".join(got) == text_of(value)
    assert isinstance(value, str) or decode("".join(got)) == value


@SEEDED
@given(VALUES, st.integers(1, 40), st.integers(500, 4_000))
def test_a_preview_and_its_notice_fit_the_limit(value, times, limit):
    for whole in (value, [value] * times, encode([value] * times)):
        shown, notice = preview(whole, limit)
        assert len(encode({"notice": notice, "result": shown})) <= limit


@SEEDED
@given(VALUES, st.sampled_from(["a", "1", "İ", '"', "b 1"]), st.integers(200, 3_000))
def test_a_search_pages_to_its_end_within_the_size(value, wanted, room):
    got = list(pages(value, room, find=wanted))
    assert len({page["matches"] for page in got}) == 1
    assert bool(got[0]["matches"]) == bool(got[0]["places"])


def test_a_list_shows_its_first_item_in_full_and_names_some_others():
    shown, notice = preview(ISSUES)
    assert shown[0] == ISSUES[0]
    assert shown[1] == {"id": 9001, "title": "Issue 1", "…": "2 more"}
    assert shown[-1] == f"…({201 - len(shown)} more items)"
    assert "a list of 200 items" in notice
    assert ID in notice


def test_a_deep_object_shows_all_of_its_top_keys_and_counts_the_rest():
    paths = {f"/path/{n}": {"get": {"summary": "x" * 90}} for n in range(500)}
    shown, _ = preview({"info": {"title": "Shop"}, "paths": paths, "total": 500})
    assert (shown["info"], shown["total"]) == ({"title": "Shop"}, 500)
    assert shown["paths"]["/path/0"] == paths["/path/0"]
    assert shown["paths"]["…"].startswith("499 more keys: /path/1, /path/2, ")


def test_a_table_shows_its_header_and_whole_rows():
    rows = ["sku,price,stock", *(f"A{n},{n}.25,{n * 1001}" for n in range(3000))]
    shown, notice = preview("\n".join(rows))
    lines = shown.splitlines()
    assert (lines[:3], lines[-1]) == (rows[:3], rows[-1])
    assert [line[:2] for line in lines if line not in rows] == ["[…"]
    assert "3001 lines" in notice


def test_a_log_shows_its_end_and_where_its_errors_are():
    shown, _ = preview(LOG)
    assert shown.endswith("job=1999\n")
    offset = int(re.search(r"offset (\d+): \S+ ERROR disk full job=700", shown)[1])
    assert read(LOG, offset=offset).result.startswith("2030-01-01T10:11:40Z ERROR")


def test_prose_shows_its_headings_and_a_diff_its_files():
    prose = "".join(f"## Chapter {n}\n\n{'Some words. ' * 200}\n\n" for n in range(12))
    assert f"offset {prose.index('## Chapter 7')}: ## Chapter 7" in preview(prose)[0]
    diff = "".join(f"diff --git a/f{n}.py b/f{n}.py\n" + "+line\n" * 500 for n in range(9))
    assert f"offset {diff.index('diff --git a/f5')}: f5.py" in preview(diff)[0]


def test_numbers_keep_their_digits():
    price = Decimal("1234567890.12345678901234567890")
    rows = [{"id": 10**25 + n, "price": price} for n in range(900)]
    for value in (rows, encode(rows)):
        assert preview(value)[0][0] == rows[0]
        assert read(value, select="[899]").result == rows[899]
    numbers = " ".join(str(10**15 + n) for n in range(3000))
    for piece in (preview(numbers)[0].split("\n")[0], *pages(numbers, 333), *pages(numbers, 334)):
        assert {len(number) for number in piece.split()} == {16}
    [place] = read(numbers, find="1000000000001500").result["places"]
    assert {len(number) for number in place["text"].strip("…").split()} == {16}


def test_json_that_came_as_text_is_json_in_a_wrapping_too():
    wrapped = {"result": json.dumps(ISSUES)}
    assert preview(wrapped)[0]["result"][0]["id"] == 9000
    assert read(wrapped, select="result[-1].title").result == "Issue 199"


def test_a_search_says_how_to_select_each_place():
    value = {"a/b": ISSUES}
    found, following = read(value, find="issue 177")
    assert (found["matches"], following) == (1, None)
    assert found["places"] == [{"select": '"a/b"[177].title', "text": "Issue 177", "beside": {"id": 9177}}]
    [place] = read(value, select='"a/b"[170:]', find="issue 177").result["places"]
    assert read(value, select=place["select"]).result == "Issue 177"
    assert read(value, find="A/B").result["places"][0]["select"] == '"a/b"'
    assert read(value, find='"id":9150').result["matches"] == 1


@pytest.mark.parametrize("wanted", ['say "Hi"', "C:\\tmp", "a\n\tb", "\x1b[0m\x7f\u2028", "İS ΟΔΟΣ"])
def test_a_search_finds_text_that_json_escapes_in_keys_and_values(wanted):
    found = read([{"a": "no"}, {"a": [f"({wanted})"]}, [{wanted: 1}]], find=wanted).result
    assert [place["select"][:4] for place in found["places"]] == ["[1].", "[2]["]


def test_a_search_reaches_every_match():
    places = [place for page in pages(ISSUES, 900, find="Issue") for place in page["places"]]
    assert [place["text"] for place in places] == [issue["title"] for issue in ISSUES]
    [place] = read("İ" * 900 + "\n" + LOG, find="disk FULL").result["places"]
    assert ("İ" * 900 + "\n" + LOG)[place["offset"] :].startswith(place["text"].strip("…"))


@pytest.mark.parametrize(
    "costly",
    [
        "[@,@]|" * 60 + "@",
        "[@,@][]|" * 60 + "length(@)",
        "{a:@,b:@}|" * 60 + "@ == @",
        "to_string([@])|" * 60 + "@",
        "join(to_string(@), [].title)",
    ],
)
def test_an_expression_that_would_fill_the_memory_is_refused(costly):
    with pytest.raises(Invalid, match="select: would make too large a value"):
        select_from(ISSUES, costly, deadline=time.monotonic() + 600)


def test_a_selection_or_a_search_stops_at_its_deadline():
    with pytest.raises(Invalid, match="select: takes too long"):
        select_from(ISSUES, "[].id", deadline=0)
    with pytest.raises(Invalid, match="find: takes too long"):
        Search("x", None, deadline=0).page(ISSUES, 0, 1_000)


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({"select": "paths./a"}, "select: is not JMESPath"),
        ({"select": "sum([].title)"}, "select: doesn't fit this result: In function sum"),
        ({"select": "[::0]"}, "select: doesn't fit this result"),
        ({"select": "(" * 999}, "select: is "),
        ({"offset": 10**9}, "offset: is past the end"),
    ],
)
def test_a_mistake_is_named(asked, told):
    with pytest.raises(Invalid, match=told):
        read(ISSUES, **asked)
