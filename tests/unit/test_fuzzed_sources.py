"""Spoilt documents, tool lists, files and payloads: each is used, or refused with a reason."""

import json

import pytest

from tests.support.mutations import damaged, odd_text, outcomes, spoilt
from toolstash.definitions.files import AgentFileError, load_checked
from toolstash.definitions.jsontext import encode
from toolstash.definitions.webhooks import Webhook
from toolstash.definitions.yamltext import YamlDocument, dump_yaml
from toolstash.importers.documents import parse_document
from toolstash.importers.mcp import offer_of_listing
from toolstash.importers.offers import CannotImport
from toolstash.importers.openapi import Whereabouts, offer_of_document
from toolstash.importers.selection import Selection, select
from toolstash.rules.webhooks import BadSignature, Delivery, records_of, verify
from toolstash.stdio.config import Config, ConfigError
from toolstash.stdio.servers import Servers

ORDER = {
    "type": "object",
    "required": ["id"],
    "properties": {
        "id": {"type": "integer", "minimum": 1, "readOnly": True},
        "state": {"type": "string", "enum": ["open", "paid"], "default": "open", "nullable": True},
        "code": {"type": "string", "pattern": "^[a-z]+$", "example": "abc"},
        "lines": {"type": "array", "items": {"$ref": "#/definitions/Order"}},
        "payer": {
            "oneOf": [{"$ref": "#/definitions/Card"}, {"const": 1}],
            "discriminator": {"propertyName": "kind", "mapping": {"card": "Card"}},
        },
    },
}
SCHEMAS = {"Order": ORDER, "Card": {"allOf": [{"properties": {"kind": {}}}], "additionalProperties": False}}
FILE_FORM = {"schema": {"properties": {"file": {"format": "binary"}, "tags": {"type": "array"}}}}
OPENAPI = {
    "openapi": "3.0.3",
    "servers": [{"url": "https://{zone}.shop.example/v1", "variables": {"zone": {"default": "eu"}}}],
    "security": [{"key": []}],
    "definitions": SCHEMAS,
    "components": {
        "securitySchemes": {
            "key": {"type": "apiKey", "in": "query", "name": "key"},
            "login": {"type": "http", "scheme": "basic"},
        },
        "parameters": {"id": {"name": "id", "in": "path", "style": "matrix", "schema": {"type": "string"}}},
    },
    "paths": {
        "/orders/{id}": {
            "parameters": [{"$ref": "#/components/parameters/id"}],
            "get": {
                "operationId": "getOrder",
                "tags": ["orders"],
                "parameters": [
                    {"name": "ids[]", "in": "query", "explode": False, "schema": {"type": "array"}},
                    {"name": "Version", "in": "header", "schema": {"type": "string", "default": "2"}},
                    {"name": "Accept", "in": "header", "schema": {"enum": ["text/csv"]}},
                    {"name": "mood", "in": "cookie", "content": {"application/json": {"schema": {}}}},
                ],
            },
            "put": {"requestBody": {"content": {"application/json": {"schema": ORDER}}}},
            "post": {
                "servers": [{"url": "https://files.shop.example"}],
                "security": [{"login": []}],
                "requestBody": {"required": True, "content": {"multipart/form-data": FILE_FORM}},
            },
        }
    },
}
SWAGGER = {
    "swagger": "2.0",
    "host": "shop.example",
    "basePath": "/v1",
    "schemes": ["https"],
    "consumes": ["application/json"],
    "securityDefinitions": {"key": {"type": "apiKey", "in": "header", "name": "Authorization"}},
    "definitions": SCHEMAS,
    "paths": {
        "/orders": {
            "get": {"parameters": [{"name": "a", "in": "query", "type": "array", "collectionFormat": "ssv"}]},
            "put": {"parameters": [{"name": "b", "in": "body", "schema": {"$ref": "#/definitions/Order"}}]},
            "post": {"parameters": [{"name": "c", "in": "formData", "type": "file", "required": True}]},
        }
    },
}
LISTING = {
    "tools": [
        {
            "name": "get_order",
            "description": "Look one up.",
            "inputSchema": ORDER | {"definitions": SCHEMAS},
            "annotations": {"readOnlyHint": True},
        },
        {"name": "pay", "inputSchema": {"properties": {"to": {"type": "string", "x-mcp-header": "To"}}}},
    ]
}
AGENT = {
    "agent": "shop",
    "include": ["shop.tools.yaml"],
    "upstreams": {"shop": {"url": "https://shop.example", "limit": {"runs": 5, "seconds": 60}}},
    "sign_in": {"staff": {"issuer": "https://id.example", "audience": "shop", "account": {"claim": "org"}}},
    "webhooks": {"shop": {"signature": "github", "secret": "hook", "records": ["order:{/id}"]}},
    "tools": {"list": {"select": "[].id", "reuse": {"ttl": 5}, "http": {"paginate": {"next": "link"}}}},
}
BOTH_WAYS = {
    "parameters": {"type": "object", "properties": {"q": {"type": "string"}}},
    "mcp": {"upstream": "db", "tool": "query"},
    "read_only": {"sql": "q", "dialect": "postgres"},
}
OAUTH = {"authorize_url": "https://id.example/a", "token_url": "https://id.example/t", "client_id": "a"}
AGENT_FOR_MODELS = {
    "agent": "shop",
    "include": ["shop.tools.yaml"],
    "for_models": {"result_chars": 900, "tools": "search", "always": ["li*"]},
    "upstreams": {
        "shop": {
            "url": "https://shop.example",
            "oauth": OAUTH | {"client_secret": "${secret:hook}", "scopes": ["a"], "per": "account"},
        },
        "tracker": {"url": "https://tracker.example", "oauth": {"return_url": "https://app.example"}},
        "db": {"server": "db", "env": {"DB_URL": "${secret:hook}"}},
    },
    "tools": {
        "l[i]s?": {"reuse": {"ttl": 5}, "result_chars": None},
        "no*": {"prefetch": [{"tool": "list", "arguments": "result[].{id: @}", "with": "{a: @}", "max": 3}]},
        "query": BOTH_WAYS,
        "graph": BOTH_WAYS | {"read_only": {"graphql": "q"}},
        "request": BOTH_WAYS | {"read_only": {"when": "q == 'GET'"}},
    },
}
INCLUDED = {
    "secrets": {"hook": {}},
    "tools": {
        "list": {"read_only": True, "http": {"upstream": "shop", "url": "/orders", "query": {"a": "b"}}},
        "note": {"mcp": {"upstream": "shop", "tool": "note"}, "writes": ["order:1"]},
        "local": {"caller": {}},
    },
}


def of_document(content):
    return offer_of_document(content, "shop", Whereabouts())


def of_listing(content):
    return offer_of_listing(content, "https://shop.example/mcp", "shop", {})


@pytest.mark.parametrize(
    ("source", "offer"),
    [(OPENAPI, of_document), (SWAGGER, of_document), (LISTING, of_listing)],
    ids=["openapi", "swagger", "mcp"],
)
def test_an_import_gives_tools_that_can_be_saved_or_says_why_not(source, offer):
    def save(content):
        result = select(offer(parse_document(content)), Selection(reuse=60))
        parts = {"tools": result.tools, "upstreams": result.upstreams, "secrets": result.secrets}
        assert YamlDocument(dump_yaml(parts, compact=True)).value.keys() == parts.keys()
        assert "other" not in result.secrets
        encode(result.report()).encode()
        return result

    assert not save(json.dumps(source)).skipped
    seen = outcomes(100, lambda random: spoilt(random, source, dump_yaml), save, CannotImport)
    assert seen["used"] > seen["refused"] > 0


@pytest.mark.parametrize("agent", [AGENT, AGENT_FOR_MODELS], ids=["plain", "for models"])
def test_an_agent_file_and_its_include_load_or_are_refused_with_a_place(tmp_path, agent):
    def load(contents):
        for name, content in zip(("agent.yaml", "shop.tools.yaml"), contents, strict=True):
            (tmp_path / name).write_bytes(content)
        encode(load_checked(tmp_path / "agent.yaml")[0].document).encode()

    def one_spoilt(random):
        contents, which = list(good), random.randrange(2)
        contents[which] = spoilt(random, (agent, INCLUDED)[which], dump_yaml)
        return contents

    load(good := [dump_yaml(each).encode() for each in (agent, INCLUDED)])
    assert len(outcomes(150, one_spoilt, load, AgentFileError)) == 2


SERVERS = {
    "db": {"command": "uvx", "args": ["db", "--port", 1, "${workspaceFolder}"], "env": {"KEY": "${KEY:-a}"}},
    "line": {"command": "npx -y 'a b'", "cwd": "~/a", "type": "stdio", "disabled": False},
    "far": {"url": "https://shop.example/mcp", "headers": {"Authorization": "Bearer ${input:key}"}},
}


def test_an_mcp_json_gives_its_servers_or_says_why_not(tmp_path):
    def read(content):
        (tmp_path / "mcp.json").write_bytes(content)
        Servers().use(tmp_path / "mcp.json")
        config = Config.read(tmp_path / "mcp.json")
        for program in config.programs().values():
            assert program.launch(config.folder).command or program.fixed_credential

    assert len(outcomes(100, lambda random: spoilt(random, {"mcpServers": SERVERS}), read, ConfigError)) == 2


def test_a_payload_names_records_by_its_own_values_or_is_undeclared():
    webhook = Webhook(signature="github", secret="hook", records=["order:{/orders/0/id}", "tag:{/tags/0}"])
    payload = {"orders": [{"id": 7}], "tags": ["red"], "note": "é"}

    def name(body):
        records = records_of(webhook, Delivery({}, body), {})
        if records is not None:
            assert isinstance(json.loads(body)["tags"], list | dict)
            encode(records).encode()
        return records

    assert name(json.dumps(payload).encode()) == ["order:7", "tag:red"]
    outcomes(1_000, lambda random: spoilt(random, payload), name, ())


@pytest.mark.parametrize("scheme", ["github", "stripe", "shopify", "standard"])
def test_no_made_up_signature_passes(scheme):
    headers = {
        "x-hub-signature-256": "sha256=" + "0" * 64,
        "x-shopify-hmac-sha256": "A" * 43 + "=",
        "stripe-signature": "t=1,v1=" + "0" * 64,
        "webhook-id": "1",
        "webhook-timestamp": "1",
        "webhook-signature": "v1," + "A" * 43 + "=",
    }

    def delivery(random):
        sent = {name: damaged(random, text.encode()).decode("latin-1") for name, text in headers.items()}
        secret = random.choice(["whsec_c2VjcmV0", odd_text(random).encode(errors="replace").decode()])
        return secret, Delivery(sent, damaged(random, b"payload=%7B%7D"))

    assert outcomes(300, delivery, lambda given: verify(scheme, *given, 1), BadSignature).keys() == {
        "refused"
    }


SIGNATURES = [
    *("a", "a=1", "a, /", "*, a", "*a", "**a", "self", "_refresh", "é", "model_config", "a=object()"),
    *("a=float('nan')", "a=b'\\xff'", "a='\\ud800'", "a=10**5000", "a: 'Missing'", "a: 5", "a: list[Odd]"),
    *("a: Callable", "a: type", "a: complex", "a: Literal[b'\\xff']", "a: set[int] = {1}", "a: None"),
    *("a: dict[tuple[int, int], str]", "a: Iterator[int]", "a: Tree", "a: Decimal = Decimal('NaN')"),
    *("a: Annotated[str, Field(pattern='(')]", "a: Annotated[str, Field(pattern='(?=a)')]", "a: '1 +'"),
    *("a: Annotated[int, Field(alias='b c', gt=float('inf'))]", "a: int = Field(3)", "**a: Unpack[Tree]"),
]
PREAMBLE = """
from decimal import Decimal
from typing import *
from pydantic import Field
class Odd: pass
class Tree(TypedDict):
    branches: list["Tree"]
def good(a: int): pass
"""


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_function_is_imported_or_skipped_and_costs_no_other(signature, tmp_path, monkeypatch):
    from toolstash.cli.importing.python import _load, _offer

    path = tmp_path / f"shop_{SIGNATURES.index(signature)}.py"
    path.write_text(f"{PREAMBLE}def odd({signature}): pass", encoding="utf-8")

    result = select(_offer(_load(str(path))), Selection())

    assert {*result.tools, *(each.name for each in result.skipped)} == {"good", "odd"}
    assert "good" in YamlDocument(dump_yaml(result.tools, compact=True)).value


@pytest.mark.parametrize(
    ("text", "cause"),
    [(f"include: [{'a' * 5_000}]", "there is no file"), (f"a: 0x{'f' * 5_000}", "quotes")],
    ids=["a file's name", "a number"],
)
def test_what_is_too_long_in_an_agent_file_is_refused(tmp_path, text, cause):
    (tmp_path / "agent.yaml").write_text(text)

    with pytest.raises(AgentFileError, match=cause):
        load_checked(tmp_path / "agent.yaml")
