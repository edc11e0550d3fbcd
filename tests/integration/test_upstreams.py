"""Upstreams: what their tools inherit, what an edit to one does, and how its mistakes are reported."""

import pytest

from tests.support.tools import served
from toolstash.definitions.checks import check
from toolstash.definitions.findings import Invalid

URL = "https://api.example"
KEY = "key-0123456789"


def findings(shop, **http):
    tools = {name: {"http": {"upstream": "shop", **http}} for name in ("a", "b")}
    with pytest.raises(Invalid) as refusal:
        check({"agent": "a", "upstreams": {"shop": shop}, "tools": tools})
    return {".".join(map(str, each.place)): each.message for each in refusal.value.findings}


@pytest.mark.parametrize(
    ("base", "own", "expected"),
    [
        ("/v1", "/orders", "/v1/orders"),
        ("/v1/", "orders", "/v1/orders"),
        ("/v1/", "", "/v1/"),
        ("/v1?key=k", "/orders{?id}", "/v1/orders?key=k"),
        ("/v1?key=k", "/orders?a=1", "/v1/orders?a=1&key=k"),
        ("/v1", "${var:shop}/other", "/other"),
    ],
)
def test_a_tools_url_follows_its_upstreams(stack, upstream, base, own, expected):
    parameters = {"type": "object", "properties": {"id": {}}}
    stack.apply(
        environments={"production": {"shop": upstream.url}},
        upstreams={"shop": {"url": "${var:shop}" + base}},
        tools={"tool": {"parameters": parameters, "http": {"upstream": "shop", "url": own}}},
    )
    stack.call("tool")

    assert upstream.requests[0].target == expected


def test_a_tools_own_settings_win():
    shop = {"url": URL, "headers": {"X-A": "1", "X-B": "1"}, "basic": {"username": "u"}, "timeout": 20}
    own = {"http": {"upstream": "shop", "headers": {"x-a": "2", "Authorization": "own"}}, "timeout": 5}
    tools = {"plain": {"http": {"upstream": "shop"}}, "own": own}
    plain, own = check({"agent": "a", "upstreams": {"shop": shop}, "tools": tools}).tools.values()

    assert (plain.http.headers, plain.http.basic.username, plain.seconds_allowed) == (
        shop["headers"],
        "u",
        20,
    )
    assert own.http.headers == {"X-B": "1", "x-a": "2", "Authorization": "own"}
    assert (own.http.basic, own.seconds_allowed) == (None, 5)


def test_editing_an_upstream_is_an_edit_to_its_tools_alone(stack, upstream):
    def served_after(**shop):
        tools = {name: {"http": {"upstream": name}, "reuse": {}} for name in ("shop", "other")}
        upstreams = {"shop": {"url": upstream.url, **shop}, "other": {"url": upstream.url}}
        stack.apply(secrets={"key": {}}, upstreams=upstreams, tools=tools)
        if "headers" in shop:
            stack.set_secret("key", KEY)
        return [served(stack.call(name)) == "hit" for name in tools]

    served_after()
    assert served_after(timeout=5) == [True, True]
    assert served_after(headers={"X-Key": "${secret:key}"}) == [False, True]
    assert upstream.requests[-1].headers["X-Key"] == KEY
    stack.set_secret("key", KEY + "-new")
    assert served(stack.call("shop")) != "hit"


def test_moving_settings_into_an_upstream_keeps_results(stack, upstream):
    headers = {"X-A": "1"}
    stack.apply(tools={"tool": {"http": {"url": upstream.url + "/a", "headers": headers}, "reuse": {}}})
    stack.call("tool")
    tool = {"http": {"upstream": "shop", "url": "/a"}, "reuse": {}}
    stack.apply(upstreams={"shop": {"url": upstream.url, "headers": headers}}, tools={"tool": tool})

    assert served(stack.call("tool")) == "hit"


def test_an_upstreams_limit_counts_the_runs_of_all_its_tools(stack, upstream):
    shop = {"url": upstream.url, "limit": {"runs": 2, "seconds": 600}}
    tools = {name: {"http": {"upstream": "shop"}, "reuse": {}} for name in "abc"}
    stack.apply(upstreams={"shop": shop}, tools=tools | {"free": {"http": {"url": upstream.url}}})
    calls = [stack.call(name) for name in ("a", "a", "b", "c", "free")]

    assert [call["error"] and call["error"]["code"] for call in calls] == [None] * 3 + ["rate_limited", None]
    assert len(upstream.requests) == 3


@pytest.mark.parametrize(
    ("shop", "place"),
    [
        ({"url": "api.example"}, "upstreams.shop.url"),
        ({"url": URL, "headers": {"X-Key": "${secret:key}"}}, "upstreams.shop.headers.X-Key"),
        ({"url": URL, "headers": {"Host": "a"}}, "upstreams.shop.headers.Host"),
        ({"url": URL, "header": {}}, "upstreams.shop.header"),
        ({"url": URL, "limit": {"runs": 0, "seconds": 1}}, "upstreams.shop.limit.runs"),
    ],
)
def test_an_upstreams_mistake_is_reported_once_where_it_stands(shop, place):
    assert list(findings(shop)) == [place]


@pytest.mark.parametrize(
    ("http", "field", "said"),
    [
        ({"upstream": "shpo"}, "upstream", '"shop"'),
        ({"upstream": None}, "url", "is required"),
        ({"body": {}, "text": "a"}, "text", "can't stand beside `body`"),
        ({"form": "a=1"}, "form", "must be an object"),
        ({"styles": {"ids": "comma"}}, "styles.ids", "is not a parameter"),
        ({"styles": {"ids": "commas"}}, "styles.ids", '"comma"'),
        ({"response": "jsn"}, "response", '"json"'),
        ({"response_headers": ["a b"]}, "response_headers.0", "header name"),
        ({"method": "POST", "paginate": {}}, "paginate", "would repeat a write"),
        ({"paginate": {"next": "links"}}, "paginate.next", "must be link"),
        ({"paginate": {"next": {"cursor": "a", "parametr": "b"}}}, "paginate.next.parametr", '"parameter"'),
        ({"paginate": {"items": "a["}}, "paginate.items", "JMESPath"),
    ],
)
def test_a_mistake_in_a_request_is_named(http, field, said):
    found = findings({"url": URL}, **http)

    assert list(found) == [f"tools.a.http.{field}", f"tools.b.http.{field}"]
    assert said in found[f"tools.a.http.{field}"]


def test_top_level_x_keys_are_free(stack, upstream):
    stack.apply(tools={"tool": {"http": {"url": upstream.url}}}, **{"x-shared": {"any": "${secret:thing}"}})

    assert stack.call("tool")["status"] == "succeeded"


def shop_and_other_host(upstream, **own):
    """`localhost` is the same server under another origin."""
    headers = {"X-Shop": "${secret:key}", "X-Api-Key": "written-out", "Accept": "text/csv"}
    other = {"upstream": "shop", "url": "${var:other}/away", **own}
    return {
        "environments": {"production": {"other": upstream.url.replace("127.0.0.1", "localhost")}},
        "secrets": {"key": {}},
        "upstreams": {"shop": {"url": upstream.url + "/v1", "headers": headers, "basic": {"username": "u"}}},
        "tools": {
            "away": {"http": other},
            "home": {"http": {"upstream": "shop", "url": upstream.url + "/v2"}},
        },
    }


def test_a_tool_that_would_take_its_upstreams_credentials_to_another_origin_is_refused(stack, upstream):
    refused = stack.admin("PUT", "", shop_and_other_host(upstream))

    assert [error["path"] for error in refused.json["errors"]] == [["tools", "away", "http", "url"]]
    own = {"X-Shop": "own", "X-Api-Key": "own", "Authorization": "own"}
    stack.apply(**shop_and_other_host(upstream, headers=own))


@pytest.mark.parametrize(
    "url",
    ["http://api.example/a", "https://api.example:8443", "https://api.example.net", "${scope:account}/a"],
)
def test_another_scheme_port_or_unknown_host_is_another_origin(url):
    assert "credentials" in findings({"url": URL, "basic": {"username": "u"}}, url=url)["tools.a.http.url"]


def test_a_stored_one_runs_without_them(stack, upstream, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("toolstash.definitions.checks.check_tools", lambda agent: ())
        stack.apply(**shop_and_other_host(upstream))
    stack.restart()
    stack.set_secret("key", KEY)

    assert [stack.call(tool)["status"] for tool in ("away", "home")] == ["succeeded"] * 2

    names = ("X-Shop", "X-Api-Key", "Authorization", "Accept")
    assert [[seen.headers.get(name) for name in names] for seen in upstream.requests] == [
        [None, None, None, "text/csv"],
        [KEY, "written-out", "Basic dTo=", "text/csv"],
    ]
