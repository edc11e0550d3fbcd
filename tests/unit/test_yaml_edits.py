"""Editing YAML in place."""

import pytest

from toolstash.definitions import yamledits
from toolstash.definitions.yamledits import edited
from toolstash.definitions.yamlnodes import compose
from toolstash.definitions.yamltext import YamlDocument

CASES = {
    "a member after an alias": (
        "a: &x {b: 1}\nc:\n  d: *x  # kept\n\n# below\ne: 1\n",
        'a: &x {b: 1}\nc:\n  d: *x  # kept\n  reads: ["order:{id}", all]\n\n# below\ne: 1\n',
    ),
    "a member after a block scalar": (
        "a:\n  b: |\n    text\n\nc: 1\n",
        "a:\n  b: |\n    text\n  d: {ttl: 60}\n\nc: 1\n",
    ),
    "a flow mapping": ("a: {ttl: 5, mode: shadow}  # why\n", "a: {ttl: 60, verify: 0.02}  # why\n"),
    "its only member": ("a: {mode: shadow}\n", "a: {verify: 0.02}\n"),
    "a block mapping": ("a:\n  mode: shadow\n  ttl: 5  # why\n", "a:\n  ttl: 60  # why\n"),
    "a block list": ("a:\n  - x  # one\nb: 1\n", 'a:\n  - x  # one\n  - "y:{id}"\nb: 1\n'),
    "an unindented list": ("a:\n- x\n", "a:\n- x\n- z\n"),
    "flow lists": ("a: [x]\nb: []\n", 'a: [x, "null"]\nb: [z]\n'),
    "an empty section": ("tools:  # mine\n", "tools:  # mine\n  get:\n    reuse: {ttl: 60}\n"),
    "an anchor that others use": ("a: &r {ttl: 5}\nb: *r\n", "a: &r {ttl: 60}\nb: {ttl: 5}\n"),
    "an anchor whose users all change": ("a: &r {ttl: 5}\nb: *r\n", "a: &r {ttl: 60}\nb: *r\n"),
    "neighbours": ("a: {b: 1, c: 2, d: 3}\ne: 1\nf: 2\ng: 3\n", "a: {d: 4, x: 5}\ng: 3\n"),
    "an alias": ("a: &r {ttl: 5}\nb: *r  # too\n", "a: &r {ttl: 5}\nb: {ttl: 60}  # too\n"),
    "a merged member": ("a: &r {x: 1}\nb:\n  <<: *r\n", "a: &r {x: 1}\nb:\n  <<: *r\n  x: 2\n"),
    "Windows' line ends": ("é: 1\r\na:\r\n  b: 1\r\n  c: 2\r\n", "é: 1\r\na:\r\n  b: 1\r\n  d: 3\r\n"),
}


@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_only_what_differs_is_touched(before, after):
    assert edited(before, YamlDocument(after).value) == after


def test_what_is_added_under_an_anchor_is_kept_from_those_that_merge_it():
    text = edited("a: &r\n  x: 1\nb:\n  <<: *r\n", {"a": {"x": 1, "reuse": {"ttl": 60}}, "b": {"x": 1}})
    assert text == "a: &r\n  x: 1\n  reuse: {ttl: 60}\nb:\n  <<: *r\n  reuse: null\n"


@pytest.mark.parametrize("reuse", ["{ttl: 5, mode: shadow}", "*shadow", "\n      <<: *shadow"])
def test_the_text_is_parsed_no_more_often_for_many_edits_than_for_few(reuse, monkeypatch):
    def parses_for(count):
        names, parsed = [f"tool_{number}" for number in range(count)], []
        text = "x: &shadow {mode: shadow}\ntools:\n" + "".join(f"  {n}:\n    reuse: {reuse}\n" for n in names)
        wanted = {"x": {"mode": "shadow"}, "tools": {name: {"reuse": {"ttl": 60}} for name in names}}
        with monkeypatch.context() as patch:
            patch.setattr(yamledits, "compose", lambda *a, **k: parsed.append(a) or compose(*a, **k))
            tools = YamlDocument(edited(text, wanted)).value["tools"]
        assert {(tool["reuse"]["ttl"], tool["reuse"].get("mode")) for tool in tools.values()} == {(60, None)}
        return len(parsed)

    assert parses_for(100) == parses_for(2)
