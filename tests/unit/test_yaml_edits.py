"""Editing YAML in place."""

import pytest

from toolstash.definitions.yamledits import edited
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
