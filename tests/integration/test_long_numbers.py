"""A number with more digits than a float holds keeps them, on every way in and out."""

import pytest

from tests.support.models import Bedrock, OpenAi, calls, point_aws_at
from tests.support.tools import read, served, write
from tests.support.upstream import Reply

LONG, NEIGHBOUR = "12.123456789012345678", "12.123456789012345679"
# Just over a whole number, past 2^53, and beyond a float's range.
OTHERS = ["1.000000000000000001", "-9007199254740993.5", "1.5E-400"]
MCP_CALL = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":%s}}'


@pytest.fixture(autouse=True)
def echo(upstream):
    upstream.on("/", lambda request: Reply(request.body or b"null"))


def call_with(stack, arguments, tool="read", **options):
    return stack.gateway("POST", f"/tools/{tool}/calls", body=f'{{"arguments":{arguments}}}', **options)


def code(source, *tools):
    return {"parameters": {"type": "object"}, "code": {"source": source, "tools": tools}}


@pytest.mark.parametrize("number", [LONG, *OTHERS])
def test_a_miss_a_hit_mcp_the_history_and_the_context_keep_the_digits(stack, upstream, number):
    stack.apply(tools={"read": read(upstream)})
    given = f'{{"id":{number}}}'
    miss = call_with(stack, given, conversation="chat")
    stack.restart()
    hit = call_with(stack, given)

    assert [served(each.json) for each in (miss, hit)] == ["cold", "hit"]
    assert all(f'"result":{given}' in each.text for each in (miss, hit))
    assert stack.gateway("POST", "/mcp", body=MCP_CALL % given).text.count(number) == 2
    assert stack.admin("GET", f"/calls/{miss.json['id']}").text.count(given) == 2
    context = stack.gateway("GET", "/context", conversation="chat")
    assert (f'"arguments":{given}' in context.text, context.json["text"].count(number)) == (True, 2)


def test_the_longest_integer_opens_again_with_its_sign(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    given = f'{{"id":-{"9" * 4300}}}'
    miss, hit = call_with(stack, given), call_with(stack, given)

    assert (served(hit.json), given in hit.text) == ("hit", True)
    assert given in stack.admin("GET", f"/calls/{miss.json['id']}").text


def test_the_last_digit_makes_another_input_and_spelling_does_not(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    numbers = [LONG, NEIGHBOUR, f"{LONG}000", "1212.3456789012345678e-2"]
    assert [served(call_with(stack, f'{{"id":{each}}}').json) for each in numbers] == [
        "cold",
        "cold",
        "hit",
        "hit",
    ]


def test_the_schema_judges_all_the_digits_and_a_url_carries_them(stack, upstream):
    parameters = {"type": "object", "properties": {"id": {"type": "number", "minimum": 1, "maximum": 13}}}
    stack.apply(tools={"read": read(upstream, "/read/{id}{?id}", parameters=parameters)})
    call_with(stack, f'{{"id":"{LONG}"}}')

    assert upstream.requests[0].target == f"/read/{LONG}?id={LONG}"
    assert "(got 13.000000000000000001)" in call_with(stack, '{"id":13.000000000000000001}').json["detail"]


def test_a_number_that_would_take_too_long_to_judge_is_refused(stack, upstream):
    stack.apply(tools={"read": read(upstream)})
    numbers = ["1e-999999999", "1e-99999999999999999999", "0." + "1" * 5000]
    assert [call_with(stack, f'{{"id":{each}}}').status for each in numbers] == [400] * 3


def test_a_long_number_names_a_record(stack, upstream):
    stack.apply(
        tools={"read": read(upstream, reads=["at:{id}"]), "write": write(upstream, writes=["at:{id}"])}
    )
    call_with(stack, f'{{"id":{LONG}}}')
    for written, expected in ((NEIGHBOUR, "hit"), (LONG, "invalidated")):
        call_with(stack, f'{{"id":{written}}}', "write")
        assert served(call_with(stack, f'{{"id":{LONG}}}').json) == expected


def test_select_computes_with_a_long_number_and_passes_it_on_whole(stack, upstream):
    select = "[max(id), sort(id), id[?@ > `2`], floor(sum(id)), type(id[0])]"
    stack.apply(tools={"read": read(upstream, select=select)})
    assert (
        f'"result":[{LONG},[1.5,{LONG}],[{LONG}],13,"number"]'
        in call_with(stack, f'{{"id":[{LONG},1.5]}}').text
    )


@pytest.mark.parametrize(
    ("given", "source", "result"),
    [
        (f"[{LONG},{NEIGHBOUR},{OTHERS[0]}]", "return tools.read(args)", None),
        (LONG, "return {id: (await tools.read({id: args.id})).id}", None),
        (LONG, "return [typeof args.id, args.id * 2]", f'["number",{float(LONG) * 2}]'),
        (f"[{LONG},{NEIGHBOUR}]", "return args.id[0]", str(float(LONG))),
        (OTHERS[0], "args.id = 2; return [1, args]", '[1,{"id":2}]'),
    ],
)
def test_code_passes_long_numbers_on_and_never_invents_digits(stack, upstream, given, source, result):
    stack.apply(tools={"read": read(upstream), "code": code(source, "read")})
    arguments = f'{{"id":{given}}}'
    assert f'"result":{result or arguments},' in call_with(stack, arguments, "code").text


@pytest.mark.parametrize("provider", [Bedrock, OpenAi])
def test_a_model_sends_and_is_told_all_the_digits(stack, upstream, monkeypatch, provider):
    with provider() as model:
        point_aws_at(monkeypatch, "BEDROCK_RUNTIME", model.url)
        model.script(
            Reply(model.body_of(calls(("read", {"id": 0.25}))).replace(b"0.25", LONG.encode())), LONG
        )
        ai = {
            "instruction": "Help.",
            "model": model.settings,
            "tools": ["read"],
            "output": {"type": "number"},
        }
        stack.apply(tools={"read": read(upstream), "assist": {"ai": ai}})

        assert f'"result":{LONG},' in call_with(stack, "{}", "assist").text
        assert [*model.tool_answers().values()] == [f'{{"id":{LONG}}}']


def test_a_definition_holds_floats_as_its_file_does(stack):
    tool = f'{{"cost":{LONG},"code":{{"source":""}},"parameters":{{"type":"object","default":{LONG}}}}}'
    response = stack.admin(
        "PUT", "", body=f'{{"environments":{{"production":{{"x":{LONG}}}}},"tools":{{"t":{tool}}}}}'
    )
    assert (response.status, response.text.count(str(float(LONG)))) == (200, 3)
    assert stack.gateway("POST", "/tools/t/calls", body=f'{{"max_age":{LONG}}}').status == 200
