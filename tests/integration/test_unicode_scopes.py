"""Accounts, people and conversations named in any script."""

import pytest

from tests.support.tools import read, served
from toolstash.protocol.header_text import from_header, to_header

ZOE = "=?base64?Wm/Dqw==?="


@pytest.mark.parametrize("text", ["user-1", "Zoë", "李雷", "🙂" * 256, " padded ", ZOE, "=?base64?=", "=?x"])
def test_any_text_crosses_a_header_unchanged(text):
    value = to_header(text)
    assert value.isascii()
    assert value == value.strip()
    assert from_header(value) == text


def test_a_person_named_zoe_is_one_person_in_a_header_a_key_and_a_query(stack, upstream):
    stack.apply(tools={"get": read(upstream)})
    assert served(stack.call("get", person=ZOE, conversation=to_header("会話"))) == "cold"
    assert served(stack.call("get", key=stack.new_key(person="Zoë"))) == "hit"
    assert served(stack.call("get", person=to_header("Zoé"))) == "cold"
    calls = stack.admin("GET", "/calls?person=Zo%C3%AB").json["items"]
    assert {(call["scope"]["person"], call["conversation"]) for call in calls} == {
        ("Zoë", "会話"),
        ("Zoë", None),
    }

    for unreadable in ("Zoë", "=?base64?!?=", "=?base64?/w==?="):
        refused = stack.gateway("POST", "/tools/get/calls", {}, person=unreadable)
        assert (refused.status, "=?base64?" in refused.json["detail"]) == (400, True)
    for bad in (to_header("a\nb"), to_header("\x85"), to_header("é" * 257), "=?base64??="):
        assert stack.gateway("POST", "/tools/get/calls", {}, person=bad).status == 400
    assert stack.admin("POST", "/keys", {"person": "a\nb"}).status == 422
