import pytest

from tests.support.upstream import Reply

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def tools(stack, upstream):
    upstream.on("/broken", Reply({"why": "no"}, 500))
    stack.apply(
        tools={
            "get": {
                "parameters": {"type": "object"},
                "http": {"url": upstream.url},
                "reuse": {},
                "cost": 0.25,
            },
            "broken": {"http": {"url": upstream.url + "/broken"}},
            "quiet": {"http": {"url": upstream.url + "/quiet"}, "reuse": {}, "hide_output": True},
            "held": {"http": {"url": upstream.url}, "approval": True},
            "script": {"code": {"source": "console.log('hi'); return tools.get({n: 1})", "tools": ["get"]}},
        }
    )


def listed(stack, query=""):
    return [call["id"] for call in stack.admin("GET", f"/calls?{query}").json["items"]]


def test_a_listed_call_is_its_reply_less_the_result_with_who_made_it(stack):
    key = stack.admin("POST", "/keys", {"account": "acme", "person": "user-1"}).json
    reply = stack.call("get", key=key["key"])
    [item] = stack.admin("GET", "/calls").json["items"]
    assert "result" not in item
    assert {**item, "result": reply["result"]}.items() >= reply.items()
    assert item["scope"] == {"environment": "production", "account": "acme", "person": "user-1"}
    assert (item["key_id"], item["source"]) == (key["id"], "live")


def test_pages_hold_every_call_once_newest_first(stack):
    made = [stack.call("held" if number % 5 == 0 else "get")["id"] for number in range(21)]
    pages = [stack.admin("GET", "/calls?limit=7").json]
    while pages[-1]["cursor"]:
        pages.append(stack.admin("GET", f"/calls?limit=7&cursor={pages[-1]['cursor']}").json)
    assert [call["id"] for page in pages for call in page["items"]] == made[::-1]
    assert len(pages) == 3


def test_filters(stack):
    key = stack.admin("POST", "/keys", {"account": "acme"}).json
    miss, hit = stack.call("get", person="user-1")["id"], stack.call("get", person="user-1")["id"]
    failed = stack.call("broken", key=key["key"])["id"]
    assert listed(stack, "tool=get") == listed(stack, "person=user-1") == [hit, miss]
    assert listed(stack, "cache=hit") == [hit]
    assert listed(stack, "cache=miss&tool=get&limit=1") == [miss]
    assert (
        listed(stack, "status=failed")
        == listed(stack, "account=acme")
        == listed(stack, f"key={key['id']}")
        == [failed]
    )


def test_a_hit_names_the_run_that_it_reused_even_a_nested_one(stack):
    parent = stack.admin("GET", f"/calls/{stack.call('script')['id']}").json
    hit = stack.admin("GET", f"/calls/{stack.call('get', {'n': 1})['id']}").json
    [child] = parent["children"]
    assert (parent["logs"], parent["cost"]) == (["hi"], 0.25)
    assert (hit["reused"], hit["result"], hit["arguments"]) == (child["id"], {"run": 1}, {"n": 1})
    assert (hit["children"], hit["cost"], hit["saved_cost"]) == ([], 0, 0.25)
    assert stack.admin("GET", f"/calls/{child['id']}").json == child
    assert listed(stack) == [hit["id"], parent["id"]]


def test_history_keeps_only_the_start_of_a_long_result(stack, upstream):
    upstream.on("/", {"text": "a" * 10_000})
    kept = stack.admin("GET", f"/calls/{stack.call('get')['id']}").json
    assert (kept["truncated"], kept["result"]) == (True, ('{"text":"' + "a" * 10_000)[:4_000])


def test_hidden_output_stays_out(stack, upstream):
    upstream.on("/quiet", {"customer": "cus_1234"})
    for call in [stack.call("quiet", headers={"Idempotency-Key": "k"}), stack.call("quiet")]:
        for response in [
            stack.admin("GET", f"/calls/{call['id']}"),
            stack.gateway("GET", f"/calls/{call['id']}"),
        ]:
            assert (response.json["hidden"], response.json["result"]) == (True, None)
            assert "cus_1234" not in response.text


def test_calls_are_kept_thirty_days(stack):
    call = stack.call("get")
    stack.advance(30 * DAY - 60)
    assert listed(stack) == [call["id"]]
    stack.advance(120)
    assert listed(stack) == []
    assert stack.admin("GET", f"/calls/{call['id']}").status == 404
