"""An agent's tools, in each model API's format."""

import boto3
import pytest
from botocore.validate import validate_parameters
from mcp_types.methods import validate_server_result

BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
READ = {"url": "http://127.0.0.1/orders"}
SCHEMA_IN = {
    "mcp": lambda tool: tool["inputSchema"],
    "openai": lambda tool: tool["function"]["parameters"],
    "responses": lambda tool: tool["parameters"],
    "anthropic": lambda tool: tool["input_schema"],
    "bedrock": lambda tool: tool["toolSpec"]["inputSchema"]["json"],
}


def listed(stack, format, **options):
    response = stack.gateway("GET", f"/tools?format={format}", **options)
    assert response.status == 200, response.text
    return response.json["items"]


def test_each_format_has_its_apis_shape(stack):
    stack.apply(tools={"get": {"description": "Look up.", "parameters": BY_ID, "http": READ}})
    named = {"name": "get", "description": "Look up."}

    assert listed(stack, "openai") == [{"type": "function", "function": named | {"parameters": BY_ID}}]
    assert listed(stack, "responses") == [{"type": "function", **named, "parameters": BY_ID, "strict": False}]
    assert listed(stack, "anthropic") == [named | {"input_schema": BY_ID}]
    assert listed(stack, "bedrock") == [{"toolSpec": named | {"inputSchema": {"json": BY_ID}}}]
    assert listed(stack, "mcp") == [named | {"inputSchema": BY_ID, "annotations": {"readOnlyHint": True}}]
    assert stack.gateway("GET", "/tools").json["items"] == listed(stack, "mcp")
    assert stack.gateway("GET", "/tools?format=other").status == 400


def test_botocore_and_the_mcp_types_accept_even_bare_and_unusual_tools(stack):
    unusual = {"type": "object", "properties": {"anything": True, "nothing": False}}
    stack.apply(tools={"bare": {"http": READ}, "unusual": {"parameters": unusual, "http": READ, "reuse": {}}})
    converse = boto3.client("bedrock-runtime").meta.service_model.operation_model("Converse")
    request = {"modelId": "model-1", "toolConfig": {"tools": listed(stack, "bedrock")}}
    tools = listed(stack, "mcp")

    validate_parameters(request, converse.input_shape)
    validate_server_result("tools/list", "2025-11-25", {"tools": tools})
    assert list(tools[1]["inputSchema"]["properties"].values())[:2] == [{}, {"not": {}}]


@pytest.mark.parametrize("format", SCHEMA_IN)
def test_only_reusing_tools_offer_an_optional_refresh(stack, format):
    tool = {"parameters": BY_ID, "http": READ}
    stack.apply(tools={"plain": tool, "reusing": tool | {"reuse": {}}})
    plain, reusing = map(SCHEMA_IN[format], listed(stack, format))

    assert plain == BY_ID
    assert (reusing["properties"]["_refresh"]["type"], reusing["required"]) == ("boolean", ["id"])
    assert stack.admin("GET", "/tools/reusing").json["parameters"] == BY_ID


def test_a_tool_is_read_only_unless_it_or_one_that_it_may_call_writes(stack):
    post = READ | {"method": "POST"}
    stack.apply(
        tools={
            "get": {"http": READ},
            "search": {"http": post, "read_only": True},
            "post": {"http": post},
            "get_that_writes": {"http": READ, "writes": []},
            "reader": {"code": {"source": "return 1", "tools": ["get"]}},
            "writer": {"code": {"source": "return 1", "tools": ["post"]}},
            "outer": {"code": {"source": "return 1", "tools": ["writer"]}},
        }
    )

    read_only = [tool["name"] for tool in listed(stack, "mcp") if tool["annotations"]["readOnlyHint"]]
    assert read_only == ["get", "search", "reader"]


def test_an_agent_lists_without_a_person_and_sees_no_internal_tool(stack):
    stack.apply(tools={"get": {"http": READ}, "inner": {"http": READ, "internal": True}})

    assert [tool["name"] for tool in listed(stack, "mcp", key=stack.new_key(person="*"))] == ["get"]
    assert stack.gateway("GET", "/tools", key=stack.new_key(can=["invalidate"])).status == 403


def test_the_header_keyword_goes_but_a_parameter_of_that_name_stays(stack):
    properties = {"region": {"type": "string", "x-mcp-header": "Region"}, "x-mcp-header": {"type": "string"}}
    stack.apply(tools={"get": {"parameters": {"type": "object", "properties": properties}, "http": READ}})

    shown = listed(stack, "mcp")[0]["inputSchema"]["properties"]
    assert shown == {"region": {"type": "string"}, "x-mcp-header": {"type": "string"}}


@pytest.mark.parametrize("format", ["mcp", "openai", "responses", "anthropic"])
def test_a_choice_at_the_root_is_told_in_words_and_still_enforced(stack, format):
    choice = [{"required": ["id"]}, {"required": ["email"]}]
    parameters = {"type": "object", "properties": {"id": {}, "email": {}}, "anyOf": choice}
    stack.apply(tools={"get": {"parameters": parameters, "http": READ}})
    schema = SCHEMA_IN[format](listed(stack, format)[0])

    assert schema.keys() == {"type", "properties", "description"}
    assert '{"required":["email"]}' in schema["description"]
    assert stack.gateway("POST", "/tools/get/calls", {}).status == 422


def shown(stack, format, parameters):
    stack.apply(tools={"get": {"parameters": {"type": "object", **parameters}, "http": READ}})
    return SCHEMA_IN[format](listed(stack, format)[0])


@pytest.mark.parametrize("format", SCHEMA_IN)
def test_every_array_has_items_and_nullable_is_said_in_json_schema(stack, format):
    example = {"default": {"type": "array", "nullable": True}}
    properties = {"rows": {"type": "array", "items": {"type": "array", "nullable": True}}, "example": example}

    assert shown(stack, format, {"properties": properties})["properties"] == {
        "rows": {"type": "array", "items": {"type": ["array", "null"], "items": {}}},
        "example": example,
    }


@pytest.mark.parametrize("format", SCHEMA_IN)
def test_parameters_that_only_the_roots_branches_name_are_listed(stack, format):
    choice = [{"properties": {"by": {"const": "name"}}}, {"properties": {"by": {"const": "date"}}}]
    schema = shown(stack, format, {"allOf": [BY_ID], "oneOf": choice})

    assert schema["properties"] == {
        **BY_ID["properties"],
        "by": {"anyOf": [{"const": "name"}, {"const": "date"}]},
    }
    assert (schema["required"], schema.keys() & {"allOf", "oneOf"}) == (["id"], set())


@pytest.mark.parametrize("format", ["mcp", "anthropic"])
def test_an_older_draft_is_shown_as_2020_12(stack, format):
    properties = {"n": {"minimum": 0, "exclusiveMinimum": True}, "pair": {"type": "array", "items": [{}, {}]}}
    schema = shown(
        stack, format, {"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties}
    )

    pair = {"type": "array", "prefixItems": [{}, {}], "items": {}}
    assert schema == {"type": "object", "properties": {"n": {"exclusiveMinimum": 0}, "pair": pair}}


def test_bedrock_gets_the_three_keywords_that_nova_takes_at_the_root_and_the_rest_in_words(stack):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    parameters = {
        "title": "Get",
        "description": "By node.",
        "additionalProperties": False,
        "minProperties": 1,
    }
    parameters |= {"$defs": {"node": node}, "properties": {"first": {"$ref": "#/$defs/node"}}}

    first = {"type": "object", "properties": {"next": {"type": "object"}}}
    assert shown(stack, "bedrock", parameters) == {"type": "object", "properties": {"first": first}}
    description = listed(stack, "bedrock")[0]["toolSpec"]["description"]
    assert description == 'get By node. The arguments must also match this JSON Schema: {"minProperties":1}'


def test_references_that_multiply_are_inlined_only_so_far(stack):
    def pair(level):
        return {"type": "object", "properties": {name: {"$ref": f"#/$defs/{level}"} for name in "ab"}}

    definitions = {str(level): pair(level + 1) for level in range(30)} | {"30": {}}
    assert len(str(shown(stack, "bedrock", pair(0) | {"$defs": definitions}))) < 200_000
