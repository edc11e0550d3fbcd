"""What applying a definition refuses and warns of, and links that keep a result from being reused."""

import pytest

from tests.support.tools import kept, read, served, write
from toolstash.definitions.checks import languages, tools

JWT_WITH_EXP = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIiwiZXhwIjoxODAwMDAwMDAwfQ.ab"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tests": [{"name": "gone", "expect": 'status == "cancelled"'}]}, "write 'cancelled'"),
        ({"fails_when": "error == true"}, "write `true`"),
        ({"reuse": {"compare": 'items[?state == "open"]'}}, "write 'open'"),
        ({"reads": ["comments:*"]}, "no wildcards"),
    ],
)
def test_what_cannot_mean_what_it_says_is_refused(stack, upstream, settings, words):
    response = stack.admin("PUT", "", {"tools": {"read": read(upstream, **settings)}})
    assert (response.status, words in response.json["detail"]) == (422, True)


def test_a_definition_that_was_stored_before_it_would_be_refused_still_runs(stack, upstream, monkeypatch):
    upstream.on("/read", {"error": False, "id": 1})
    with monkeypatch.context() as lenient:
        lenient.setattr(languages, "values_read_as_fields", lambda expression: [])
        lenient.setattr(tools, "_effects", lambda tool, place: [])
        stack.apply(tools={"read": read(upstream, fails_when="error == true", reads=["comments:*"])})
    stack.restart()

    assert [served(stack.call("read")) for _ in range(2)] == ["cold", "hit"]
    assert stack.admin("PUT", "", stack.admin("GET", "").json).status == 422


def test_a_preview_warns_of_records_that_never_meet(stack, upstream):
    definition = {
        "get": read(upstream, "/orders/{id}", reads=["order:{id}"]),
        "edit": write(upstream, "/orders/{id}/edit", writes=["orders:{id}"]),
    }
    response = stack.admin("POST", "/check", {"tools": definition})

    assert response.status == 200, response.text
    assert ["did you mean" in response.text, "shares no record with get" in response.text] == [True, True]


@pytest.mark.parametrize(
    "link",
    [
        "https://acme.sharepoint.com/_layouts/15/download.aspx?UniqueId=1&tempauth=v1.ab",
        "https://raw.githubusercontent.com/acme/shop/main/a.md?token=AAB4XY",
        f"https://files.example/a.pdf?ticket={JWT_WITH_EXP}",
    ],
)
def test_a_result_with_an_expiring_link_is_not_stored(stack, upstream, link):
    upstream.on("/read", {"download": link})
    stack.apply(tools={"read": read(upstream)})
    assert kept(stack.call("read")) == "expiring_link"
