"""A hit gives the same JSON as its run did, and only to the same input."""

import random

import pytest

from tests.support.mcp_scripted import ScriptedServer
from tests.support.tools import Held, calling, kept, read, served, waiting, write
from tests.support.upstream import Reply

MEBIBYTE = 1024 * 1024
RESULTS = [
    "null",
    "false",
    "0",
    '""',
    "[]",
    "{}",
    "[1.0,-0.0,0.1,1e100,5e-324]",
    f"[{2**53 + 1},{-(10**60) - 1}]",
    '{"z":1,"a":{"y":null,"b":[]},"2":0,"1":0,"":""}',
    '"é😀\\u0000\\n\\"${secret:key}{id}"',
    '{"file":{"name":"only JSON"}}',
    "[" * 150 + "]" * 150,
]


def call_with(stack, arguments_text):
    return stack.gateway("POST", "/tools/read/calls", body=f'{{"arguments": {arguments_text}}}')


def incompressible(characters):
    return random.Random(0).randbytes(characters // 2).hex()


def test_a_hit_gives_the_very_text_that_the_run_gave(stack, upstream):
    upstream.on("/read", lambda request: Reply(RESULTS[request.json["id"]].encode()))
    stack.apply(tools={"read": read(upstream)})

    for id, result in enumerate(RESULTS):
        for expected in ("cold", "hit"):
            response = call_with(stack, f'{{"id": {id}}}')
            assert served(response.json) == expected
            assert f'"result":{result},' in response.text


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('{"a":1,"b":{"c":2,"d":3}}', '{ "b" : {"c":2, "d":3},\n"a":1 }'),
        ('{"id":"é/😀"}', '{"\\u0069d":"\\u00e9\\/\\ud83d\\ude00"}'),
        ('{"id":[2.00,100.0]}', '{"id":[2.0,1e2]}'),
        ('{"id":9007199254740993.00}', '{"id":9007199254740993e0}'),
        ('{"id":0.5}', '{"id":5.00e-1}'),
        ("{}", "null"),
    ],
)
def test_spelling_makes_no_other_input(stack, upstream, one, other):
    stack.apply(tools={"read": read(upstream)})

    assert [served(call_with(stack, text).json) for text in (one, other)] == ["cold", "hit"]


def test_everything_else_makes_another_input(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    values = [1, 1.0, "1", True, 1.5, 0, False, None, "", "null", {}, [], [1, 2], [2, 1], [[1], 2], "[1,2]"]
    values += ["a", "A", "a ", "é", "e\u0301", 2**53, 2**53 + 1, {"a": None}]
    inputs = [{}, {"ID": 1}, *({"id": value} for value in values)]

    assert [arguments for arguments in inputs if served(stack.call("read", arguments)) != "cold"] == []


def test_the_tool_runs_on_the_form_that_is_compared(stack, upstream):
    properties = {"id": {"type": "integer"}, "page": {"type": "integer", "default": 1}}
    stack.apply(tools={"read": read(upstream, parameters={"type": "object", "properties": properties})})
    call_with(stack, '{"id": 2.0}')

    assert upstream.requests[0].body == b'{"id":2,"page":1}'
    assert served(stack.call("read", {"page": 1, "id": 2})) == "hit"
    assert served(stack.call("read", {"page": 2, "id": 2})) == "cold"


AS_SENT = '{"id":[2.0,-0.0,2,9007199254740993.0],"sort":{"z":1.0,"a":null}}'


def test_a_whole_float_reaches_the_tool_as_it_was_sent_by_every_way_in(stack, upstream):
    stack.apply(tools={"read": write(upstream, "/read"), "parent": calling("read", reuse=None)})

    def over_mcp(path, name, arguments):
        params = f'{{"name":"{name}","arguments":{arguments}}}'
        stack.request(
            "POST", path, body=f'{{"jsonrpc":"2.0","id":1.0,"method":"tools/call","params":{params}}}'
        )

    call_with(stack, AS_SENT)
    stack.gateway("POST", "/calls", body=f'{{"calls":[{{"tool":"read","arguments":{AS_SENT}}}]}}')
    stack.gateway("POST", "/tools/parent/calls", body=f'{{"arguments":{AS_SENT}}}')
    over_mcp(f"/v1/agents/{stack.agent}/mcp", "read", AS_SENT)
    over_mcp("/admin/v1/mcp", "try_tool", f'{{"agent":"{stack.agent}","tool":"read","arguments":{AS_SENT}}}')

    assert [request.body.decode() for request in upstream.requests] == [AS_SENT] * 5


def test_a_whole_float_reaches_a_query_an_mcp_server_and_a_function(stack, upstream):
    server = ScriptedServer(upstream, "modern")
    parameters = {"type": "object", "properties": {"id": {"type": "number"}}}
    get = {"parameters": parameters, "http": {"url": f"{upstream.url}/get"}}
    stack.apply(tools={"get": get, "mcp": server.tool(), "own": {"parameters": parameters, "caller": {}}})
    stack.call("get", {"id": 2.0})
    stack.call("mcp", {"id": 2.0})
    body = {"arguments": {"id": 2.0}, "code": "1"}
    order = stack.gateway("POST", "/tools/own/calls", body, headers={"Toolstash-Runner": "me"})

    assert upstream.seen("/get")[0].query == {"id": "2.0"}
    assert b'"arguments":{"id":2.0}' in server.calls[0].body
    assert '"arguments":{"id":2.0}' in order.text


def test_a_result_keeps_its_whole_floats_through_code(stack, upstream):
    upstream.on("/read", Reply(b'{"price":10.0,"sizes":[1.0,2]}'))
    stack.apply(tools={"read": read(upstream), "parent": calling("read")})

    assert repr(stack.call("parent")["result"]) == "[{'price': 10.0, 'sizes': [1.0, 2]}]"


def test_code_can_read_a_result_that_is_nothing_but_whole_floats(stack, upstream):
    upstream.on("/read", Reply(b"[%s]" % b",".join([b'{"x":1.0}'] * 300_000)))
    count = {"code": {"source": "return (await tools.read()).length", "tools": ["read"]}, "timeout": 25}
    stack.apply(tools={"read": read(upstream), "count": count})

    assert stack.call("count")["result"] == 300_000


def test_a_field_that_is_left_out_of_an_argument_stays_out(stack, upstream):
    changes = {"type": "object", "properties": {"city": {}, "phone": {"default": None}}}
    parameters = {"type": "object", "properties": {"changes": changes, "notify": {"default": False}}}
    stack.apply(tools={"update": write(upstream, parameters=parameters)})
    stack.call("update", {"changes": {"city": "Bergen"}})

    assert upstream.requests[0].json == {"changes": {"city": "Bergen"}, "notify": False}


def test_json_that_readers_would_differ_on_is_refused(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    texts = ['{"id":NaN}', '{"id":1e999}', '{"id":"\\ud800"}', '{"\\udc00":1}', '{"id":1,"\\u0069d":2}']

    assert [call_with(stack, text).status for text in texts] == [400] * len(texts)
    assert upstream.requests == []


def test_the_call_id_is_no_part_of_the_input(stack, upstream):
    stack.apply(tools={"read": read(upstream, "/read?request=${call:id}")})
    first = stack.call("read")

    assert upstream.requests[0].query == {"request": first["id"]}
    assert served(stack.call("read")) == "hit"


@pytest.mark.parametrize(
    ("tool", "records"), [(write, {}), (write, {"writes": ["order:{id}"]}), (read, {"reads": ["order:{id}"]})]
)
def test_a_write_or_a_read_of_records_can_send_the_call_id(stack, upstream, tool, records):
    stack.apply(tools={"it": tool(upstream, "/it?request=${call:id}", **records)})
    call = stack.call("it", {"id": 1})

    assert upstream.requests[0].query == {"request": call["id"]}


def test_large_arguments_that_differ_only_at_their_end_are_two_inputs(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    start = incompressible(900_000)

    assert [served(stack.call("read", {"id": start + end})) for end in "aba"] == ["cold", "cold", "hit"]


@pytest.mark.parametrize("characters", [200_000, 4 * MEBIBYTE - 2])
def test_a_large_result_is_reused_by_an_instance_that_never_saw_it(stack, upstream, characters):
    result = incompressible(characters)
    upstream.on("/read", result)
    stack.apply(tools={"read": read(upstream)})
    assert kept(stack.call("read")) == "stored"
    stack.restart()

    with stack.counting("s3") as downloads:
        hit = stack.call("read")

    assert (served(hit), hit["result"] == result) == ("hit", True)
    assert len(downloads) == (characters > 400_000)


def test_waiters_get_a_result_that_went_to_s3(stack, upstream):
    result = incompressible(MEBIBYTE)
    stack.apply(tools={"read": read(upstream)})
    leader = Held(stack, upstream, "read", reply=result)
    waiters = waiting(stack, 2, "read")
    leader.finish()

    assert [waiter.result()["result"] == result for waiter in waiters] == [True, True]


def test_past_4_mb_a_read_fails_and_a_write_succeeds_with_its_result_cut(stack, upstream):
    upstream.on("/", "x" * (4 * MEBIBYTE))
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    reading, writing = stack.call("read"), stack.call("write")

    assert (reading["error"]["code"], kept(reading)) == ("result_too_large", "failed")
    assert (writing["status"], writing["truncated"]) == ("succeeded", True)
    assert "xxxx" in writing["result"][:10]


def test_a_result_is_measured_as_it_is_sent(stack, upstream):
    # 3.6 MB as it comes, and 4.8 MB with each number written as 0.00001.
    upstream.on("/", Reply(b"[%s]" % b",".join([b"1e-05"] * 600_000)))
    stack.apply(tools={"read": read(upstream), "write": write(upstream)})
    reading, writing = stack.call("read"), stack.call("write")

    assert (reading["error"]["code"], kept(reading)) == ("result_too_large", "failed")
    assert (writing["status"], writing["truncated"]) == ("succeeded", True)
