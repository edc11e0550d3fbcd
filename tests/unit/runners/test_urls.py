from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.runners.jobs import job_for
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.request import build_request

SHOP = "https://shop.example"


def url_for(template, arguments=None, **references):
    references = {f"var:{name}": value for name, value in references.items()}
    job = job_for({"http": {"url": template}}, arguments, references=references)
    return build_request(job.tool.http, job).url


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("/orders/{id}", {"id": "a/b?c#d é%2F"}, "/orders/a%2Fb%3Fc%23d%20%C3%A9%252F"),
        ("/orders/{id}", {"id": "{id}${var:x}"}, "/orders/%7Bid%7D%24%7Bvar%3Ax%7D"),
        ("/orders/{id}", {"id": 0}, "/orders/0"),
        ("/orders/{id}", {"id": False}, "/orders/false"),
        ("/files/{+path}", {"path": "a/b@c?d#e%2Ff;g"}, "/files/a/b@c%3Fd%23e%252Ff%3Bg"),
        ("{+path}", {"path": "/a/b"}, "/a/b"),
        ("/s?q={+q}", {"q": "a/b&admin=1+"}, "/s?q=a/b%26admin%3D1%2B"),
        ("/s?q={q}", {"q": "a&b=c"}, "/s?q=a%26b%3Dc"),
        ("/s{?a,b,c}", {"a": True, "c": 1.5}, "/s?a=true&c=1.5"),
        ("/s{?a}", {"a": None}, "/s"),
        ("/s?v=1{?a}", {"a": "x"}, "/s?v=1&a=x"),
        ("/s{?a}{&b}", {"b": "x"}, "/s?b=x"),
        ("/s{?a}&v=1", {}, "/s?v=1"),
        ("/s{?tag*}", {"tag": ["a", 2]}, "/s?tag=a&tag=2"),
        ("/s{?filters*}", {"filters": {"b": 1, "a": "&"}}, "/s?b=1&a=%26"),
        ("/orders{/id}", {}, "/orders"),
        ("/orders{/ids*}{.format}", {"ids": [1, 2], "format": "csv"}, "/orders/1/2.csv"),
        ("/s?v=1#top", {"tag": ["a", "b"], "no": None, "by": {"x": 1}}, "/s?v=1&tag=a&tag=b&by%5Bx%5D=1"),
        ("/s?by[shop]=1", {"by": {"state": "a b"}}, "/s?by[shop]=1&by%5Bstate%5D=a%20b"),
    ],
)
def test_arguments_are_expanded_as_values(template, arguments, expected):
    assert url_for(SHOP + template, arguments) == SHOP + expected


@pytest.mark.parametrize(
    ("template", "arguments"),
    [
        ("/orders/{id}", {"id": ".."}),
        ("/orders/{id}/items", {"id": "."}),
        ("/orders/{a}{b}", {"a": ".", "b": "."}),
        ("/files/{+path}", {"path": "a/../../admin"}),
        ("/files{/parts*}", {"parts": ["a", ".."]}),
        ("/orders/{id}", {"id": ""}),
        ("/orders/{id}", {"id": None}),
        ("/orders/{id}", {"id": []}),
        ("/orders/{id}.json", {}),
        ("/orders{/id}", {"id": ""}),
        ("/files/{+path}", {"path": "/"}),
        ("{+path}", {"path": ".other.example/"}),
        ("{+path}", {"path": "@other.example"}),
        ("{.zone}/a", {"zone": "other"}),
        (":{port}/a", {"port": 81}),
        ("/s?shop=1", {"shop": 2}),
        ("/s?shop=1", {"SHOP": 2}),
        ("/s?shop=1", {"shop[]": 2}),
        ("/s?shop_id=1", {"shop.id": 2}),
        ("/s?by[shop]=1", {"by": {"shop": 2}}),
        ("/s?by[shop]=1", {"by": "all"}),
        ("/s?q={text}", {"text": "a", "q": "b"}),
        ("/s{?filters*}&shop=1", {"filters": {"shop": 2}}),
    ],
)
def test_an_argument_that_would_be_more_than_a_value_is_refused(template, arguments):
    with pytest.raises(CallFailed) as refusal:
        url_for(SHOP + template, arguments)
    assert refusal.value.failure.code == "invalid_argument"


@pytest.mark.parametrize("template", ["{+url}", "https://{+url}", "https://{url}.shop.example"])
def test_an_argument_cannot_supply_the_host(template):
    with pytest.raises(CallFailed, match="host"):
        url_for(template, {"url": "/other.example"})


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("${var:x}/orders", SHOP, f"{SHOP}/orders"),
        ("${var:x}/orders", f"{SHOP}/v2/\n", f"{SHOP}/v2/orders"),
        ("${var:x}", f"{SHOP}/next?page=2", f"{SHOP}/next?page=2"),
        ("https://${var:x}.shop.example/", "eu-1", "https://eu-1.shop.example/"),
        ("https://${var:x}/orders", "shop.example:8443", f"{SHOP}:8443/orders"),
        (SHOP + ":${var:x}/", 8443, f"{SHOP}:8443/"),
        (SHOP + "/a/${var:x}?key=${var:x}", "b/c&d", f"{SHOP}/a/b%2Fc%26d?key=b%2Fc%26d"),
    ],
)
def test_a_reference_supplies_a_base_a_host_a_label_or_a_value(template, value, expected):
    assert url_for(template, x=value) == expected


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("https://${var:x}.shop.example/", "private.example/"),
        ("https://${var:x}.shop.example/", "private.example"),
        ("https://${var:x}/orders", "private@other.example"),
        ("${var:x}/orders", "file:///private"),
        (SHOP + "/orders/${var:x}", ""),
    ],
)
def test_a_reference_that_does_not_fit_is_named_but_not_quoted(template, value):
    with pytest.raises(CallFailed) as refusal:
        url_for(template, x=value)
    assert "${var:x}" in str(refusal.value)
    assert "private" not in str(refusal.value)


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("ab/.?#&=%@:;+\\ \n{}é", min_size=1).filter(lambda text: not {".", ".."} & {*text.split("/")}))
def test_any_text_arrives_as_it_was_given(text):
    parts = urlsplit(url_for(SHOP + "/a/{x}/b{+x}?q={+x}", {"x": text, "extra": text}))
    _, _, segment, rest = parts.path.split("/", 3)
    assert (parts.netloc, unquote(segment), unquote(rest)) == ("shop.example", text, "b" + text)
    assert parse_qsl(parts.query) == [("q", text), ("extra", text)]
