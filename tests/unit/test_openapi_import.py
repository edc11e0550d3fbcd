"""What a document's operations become, and what they then send."""

import json
import random
from decimal import Decimal
from urllib.parse import unquote

import pytest
from msgspec import to_builtins

from tests.unit.runners.jobs import job_for
from toolstash.definitions import checks
from toolstash.definitions.schemas import ArgumentSchema
from toolstash.importers.documents import parse_document
from toolstash.importers.offers import CannotImport
from toolstash.importers.openapi import Whereabouts, offer_of_document
from toolstash.importers.selection import Selection, select
from toolstash.runners.http.request import build_request

BASE = "https://shop.example/v1"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
LIST, OBJECT = {"type": "array", "items": TEXT}, {"type": "object"}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def document(operation=None, path="/things", method="post", schemas=None, schemes=None, **root):
    head = {"host": "shop.example", "basePath": "/v1"} if "swagger" in root else {"openapi": "3.0.3"}
    return {
        **head,
        "servers": [{"url": BASE}],
        "paths": {path: {method: {"operationId": "it", **(operation or {})}}},
        "components": {"schemas": schemas or {}, "securitySchemes": schemes or {}},
        **root,
    }


def imported(content, whereabouts=None, **selection):
    return select(offer_of_document(content, "shop", whereabouts or Whereabouts()), Selection(**selection))


def sent(content, arguments=None, tool="it"):
    """The request, for arguments that must fit. A secret's value is its name in capitals."""
    result = imported(content)
    parts = {"tools": result.tools, "upstreams": result.upstreams, "secrets": result.secrets}
    whole = checks.check({"agent": "shop", **parts}).tools[tool]
    schema = ArgumentSchema(whole.schema_of_arguments)
    arguments = schema.with_defaults(arguments or {})
    assert schema.findings(arguments) == []
    secrets = {f"secret:{name}": name.upper() for name in result.secrets}
    job = job_for(to_builtins(whole, builtin_types=[Decimal]), arguments, references=secrets)
    return build_request(whole.http, job)


def parameter(name, location="query", schema=TEXT, **more):
    return {"name": name, "in": location, "schema": schema, **more}


def taking(*parameters):
    return {"parameters": list(parameters)}


def with_body(schema, media_type="application/json", **media):
    return {"requestBody": {"content": {media_type: {"schema": schema, **media}}}}


def holding(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def named(name):
    return {"$ref": f"#/components/schemas/{name}"}


def parameters_of(content):
    return imported(content).tools["it"].get("parameters", {})


@pytest.mark.parametrize(
    ("settings", "value", "query"),
    [
        ({"schema": LIST}, ["a", "b"], "x=a&x=b"),
        ({"schema": LIST, "explode": False}, ["a", "b"], "x=a,b"),
        ({"schema": LIST, "style": "spaceDelimited"}, ["a", "b"], "x=a b"),
        ({"schema": LIST, "style": "pipeDelimited"}, ["a", "b"], "x=a|b"),
        ({"schema": {"anyOf": [named("List"), {"type": "null"}]}, "explode": False}, ["a", "b"], "x=a,b"),
        ({"schema": OBJECT}, {"R": 1, "G": 2}, "R=1&G=2"),
        ({"schema": OBJECT, "explode": False}, {"R": 1, "G": 2}, "x=R,1,G,2"),
        ({"schema": OBJECT, "style": "deepObject"}, {"R": 1}, "x[R]=1"),
        ({"content": {"application/json": {"schema": OBJECT}}}, {"R": 1}, 'x={"R":1}'),
        ({"schema": {"type": "boolean"}}, True, "x=true"),
    ],
)
def test_a_query_is_written_in_its_style(settings, value, query):
    content = document(taking({"name": "x", "in": "query", **settings}), schemas={"List": LIST})
    request = sent(content, {"x": value})
    assert (unquote(request.url), request.body) == (f"{BASE}/things?{query}", None)


@pytest.mark.parametrize(
    ("form", "query"),
    [(None, "x=a,b"), ("ssv", "x=a b"), ("tsv", "x=a\tb"), ("pipes", "x=a|b"), ("multi", "x=a&x=b")],
)
def test_swagger_has_other_names_for_styles_and_another_default(form, query):
    fields = [{"name": "x", "in": place, "collectionFormat": form, **LIST} for place in ("query", "formData")]
    request = sent(document(taking(*fields), swagger="2.0"), {"x": ["a", "b"], "body_x": ["a", "b"]})
    assert unquote(request.url) == f"{BASE}/things?{query}"
    assert unquote(request.body.decode().replace("+", " ")) == query


@pytest.mark.parametrize(
    ("path", "settings", "value", "target"),
    [
        ("/a/{x}", {}, "b/c d", "/a/b%2Fc%20d"),
        ("/a/{x}", {"schema": LIST}, ["b", "c"], "/a/b,c"),
        ("/a/{x}", {"style": "label"}, "b", "/a/.b"),
        ("/a/{x}", {"style": "matrix", "explode": True, "schema": LIST}, ["b", "c"], "/a/;x=b;x=c"),
        ("/{x}/a", {"x-ms-skip-url-encoding": True}, "b/c d?", "/b/c%20d%3F/a"),
        ("/a/{x+}", {}, "b/c", "/a/b/c"),
        ("/a/{x:[a-z]{1,3}}.json", {}, "b", "/a/b.json"),
        ("/a/{x}?beta=true#refresh", {}, "b", "/a/b?beta=true"),
        ("/a/{x}", {"name": "another"}, "b", "/a/b"),
        ("a?q={x}", {"in": "query"}, "b&c", "/a?q=b%26c"),
    ],
)
def test_a_path_is_filled_as_it_says(path, settings, value, target):
    content = document(taking(parameter("x", "path") | settings), path)
    assert sent(content, {"x": value}).url == BASE + target


def test_arguments_get_names_that_models_accept_and_keep_their_wire_names():
    operation = taking(
        parameter("id", "header"),
        parameter("id", "path"),
        parameter("include[]", schema=LIST),
        parameter("Date<"),
        parameter("Date>"),
        parameter("_refresh"),
        parameter("theme", "cookie"),
    ) | with_body(holding(id=NUMBER, **{"a.b": TEXT}))
    content = document(operation, "/things/{id}")
    arguments = {"id": "p", "header_id": "h", "include": ["i"], "Date_lt": "1", "Date_gt": "2"}
    arguments |= {"query__refresh": "r", "theme": "t", "body_id": 3, "a_b": "{id}"}
    assert list(parameters_of(content)["properties"]) == list(arguments)

    request = sent(content, arguments)
    assert unquote(request.url) == f"{BASE}/things/p?include[]=i&Date<=1&Date>=2&_refresh=r"
    assert (request.headers["id"], request.headers["Cookie"]) == ("h", "theme=t")
    assert json.loads(request.body) == {"id": 3, "a.b": "{id}"}


def test_an_operation_inherits_its_paths_parameters_and_its_own_win():
    content = document(taking(parameter("a", schema=NUMBER), parameter("")))
    content["paths"]["/things"] |= taking(parameter("a"), {"$ref": "#/x-shared/b~1c"})
    content["x-shared"] = {"b/c": parameter("b")}
    assert parameters_of(content)["properties"] == {"a": NUMBER, "b": TEXT}


def test_a_documents_text_is_never_a_template():
    trap = "${secret:shop_token}"
    operation = taking(
        parameter(trap, description=trap),
        parameter("Accept", "header", {"enum": [trap]}),
        parameter("V", "header", TEXT | {"default": trap}),
    ) | with_body(holding(**{trap + "!": TEXT}), f"application/json; a={trap}")
    content = document(operation, f"/{trap}", schemes={"s": {"type": "oauth2"}}, security=[{"s": []}])
    request = sent(content, dict.fromkeys(parameters_of(content)["properties"].keys() - {"V"}, "a"))
    assert request.headers.pop("Authorization") == "Bearer SHOP_TOKEN"
    assert "SHOP_TOKEN" not in repr(request)
    assert (request.headers["Accept"], request.headers["V"]) == (trap, trap)
    assert json.loads(request.body) == {trap + "!": "a"}


def test_an_update_sends_no_default_that_the_caller_left_out():
    body = holding(title=TEXT, private={"type": "boolean", "default": False}, more=named("More"))
    operation = with_body(body) | taking(
        parameter("page", schema=NUMBER | {"default": 1}),
        parameter("Version", "header", TEXT | {"default": "2.14"}),
        parameter("Misfit", "header", NUMBER | {"default": "none"}),
        parameter("api-version", schema=TEXT | {"default": "7"}, required=True),
    )
    content = document(operation, method="patch", schemas={"More": holding(a=NUMBER | {"default": 1})})
    request = sent(content, {"title": "New", "more": {}})
    assert (request.url, json.loads(request.body)) == (
        f"{BASE}/things?api-version=7",
        {"title": "New", "more": {}},
    )
    assert (request.headers["Version"], "Misfit" in request.headers) == ("2.14", False)
    assert parameters_of(content)["properties"]["private"]["description"] == "Default: false."


@pytest.mark.parametrize(
    ("operation", "arguments", "media_type", "body"),
    [
        (with_body(LIST), {"body": ["a"]}, "application/json", b'["a"]'),
        (
            with_body({"oneOf": [holding(a=TEXT), holding(b=TEXT)]}),
            {"body": {"a": "1"}},
            "application/json",
            b'{"a":"1"}',
        ),
        (
            with_body(holding(a=TEXT) | {"additionalProperties": True}),
            {"body": {"z": 1}},
            "application/json",
            b'{"z":1}',
        ),
        (with_body(holding(a=TEXT | {"nullable": True})), {"a": None}, "application/json", b'{"a":null}'),
        (with_body(LIST, "application/json-patch+json"), {"body": []}, "application/json-patch+json", b"[]"),
        (with_body(holding(a=TEXT), "*/*"), {"a": "1"}, "application/json", b'{"a":"1"}'),
        (with_body(TEXT, "text/markdown"), {"body": "# {a}"}, "text/markdown", b"# {a}"),
        (with_body(holding(a=TEXT), "application/xml"), {"body": "<a/>"}, "application/xml", b"<a/>"),
        (with_body({}, "image/*"), {"body": "iVA="}, "application/octet-stream", b"\x89P"),
        (with_body(holding(a=LIST, b=OBJECT), FORM), {"a": ["1", "2"], "b": {}}, FORM, b"a=1&a=2&b=%7B%7D"),
        (
            with_body(holding(b=OBJECT), FORM, encoding={"b": {"style": "deepObject"}}),
            {"b": {"c": 1}},
            FORM,
            b"b%5Bc%5D=1",
        ),
    ],
)
@pytest.mark.parametrize("method", ["post", "delete"])
def test_a_body_goes_out_as_its_media_type(operation, arguments, media_type, body, method):
    request = sent(document(operation, method=method), arguments)
    assert (request.headers["Content-Type"].partition(";")[0], request.body) == (media_type, body)


@pytest.mark.parametrize(
    "content",
    [
        document(with_body(holding(note=TEXT, scan=TEXT | {"format": "binary"}), MULTIPART)),
        document(
            taking(
                *({"name": n, "in": "formData", "type": t} for n, t in (("note", "string"), ("scan", "file")))
            ),
            swagger="2.0",
        ),
    ],
)
def test_a_file_is_a_part_of_its_own(content):
    request = sent(content, {"note": "Hello", "scan": {"name": "a.png", "base64": "iVA="}})
    assert request.headers["Content-Type"].startswith(MULTIPART)
    assert b'name="scan"; filename="a.png"' in request.body
    assert all(part in request.body for part in (b"\r\n\r\n\x89P\r\n", b"\r\n\r\nHello\r\n"))


def test_json_is_chosen_and_an_optional_body_can_be_left_out():
    media = {"schema": holding(["a"], a=TEXT)}
    body = {"required": False, "content": dict.fromkeys(("application/xml", FORM, "application/json"), media)}
    content = document({"requestBody": body})
    assert [sent(content, given).body for given in ({}, {"body": {"a": "1"}})] == [None, b'{"a":"1"}']


def test_all_of_is_merged_and_read_only_members_are_left_out():
    closed = {"additionalProperties": False}
    schemas = {
        "Id": NUMBER | {"readOnly": True},
        "Base": holding(["name"], id=named("Id"), name=TEXT) | closed,
        "Pet": {"allOf": [named("Base"), holding(["id", "age"], age=NUMBER, name={"maxLength": 5}) | closed]},
    }
    assert parameters_of(document(with_body(named("Pet")), schemas=schemas)) == holding(
        ["name", "age"], name=TEXT | {"maxLength": 5}, age=NUMBER
    )


@pytest.mark.parametrize(
    ("given", "mended"),
    [
        (
            {"type": "string", "enum": ["a"], "nullable": True},
            {"type": ["string", "null"], "enum": ["a", None]},
        ),
        ({"allOf": [named("Text")], "nullable": True}, {"anyOf": [TEXT, {"type": "null"}]}),
        ({"type": "string", "x-nullable": True}, {"type": ["string", "null"]}),
        ({"nullable": True}, {}),
        (named("Text") | {"description": "Own."}, TEXT | {"description": "Own."}),
        ({"minimum": 1, "exclusiveMinimum": True, "exclusiveMaximum": False}, {"exclusiveMinimum": 1}),
        ({"type": "int", "maximum": 1.7976931348623157e308, "minLength": "1"}, NUMBER),
        ({"type": "string", "enum": []}, TEXT),
        ({"type": "string", "enum": [1, True]}, TEXT | {"enum": ["1", "true"]}),
        ({"type": "Money", "xml": {}, "x-go-name": "A", "$recursiveRef": "#"}, {}),
        ({"pattern": "^[a-z"}, {}),
        ({"pattern": "/^[a-z]+$/i"}, {}),
        ({"pattern": "^/[a-z]+/$"}, {"pattern": "^/[a-z]+/$"}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        (holding(a=TEXT | {"required": True}), holding(["a"], a=TEXT)),
        (holding(default=TEXT, nullable=TEXT, **{"$ref": TEXT}),) * 2,
    ],
)
def test_a_schema_of_any_dialect_is_mended(given, mended):
    content = document(with_body(holding(x=given)), schemas={"Text": TEXT})
    assert parameters_of(content)["properties"]["x"] == mended


def test_a_recursive_schema_is_kept_once_and_still_checks():
    node = holding(["name"], name=TEXT, children={"type": "array", "items": named("Node")})
    schema = parameters_of(document(with_body(named("Node")), schemas={"Node": node}))
    assert list(schema["$defs"]) == ["Node"]
    [finding] = ArgumentSchema(schema).findings({"name": "a", "children": [{"name": "b", "children": [{}]}]})
    assert "children[0].children[0]" in str(finding)


def test_schemas_that_would_explode_if_inlined_stay_small():
    chain = {
        f"S{n}": holding(a=named(f"S{n + 1}"), b=named(f"S{n + 1}"), c=named(f"T{n}")) for n in range(80)
    }
    chain |= {f"T{n}": holding(a=named(f"T{n + 1}")) for n in range(300)} | {"S80": TEXT, "T300": TEXT}
    assert len(json.dumps(parameters_of(document(with_body(named("S0")), schemas=chain)))) < 50_000


def test_a_subtype_is_chosen_by_its_discriminators_value():
    choice = {"propertyName": "kind", "mapping": {"cat": "Cat", "dog": named("Dog")["$ref"]}}
    schemas = {
        "Pet": holding(["kind"], kind=TEXT)
        | {"oneOf": [named("Cat"), named("Dog")], "discriminator": choice},
        "Cat": {"allOf": [named("Pet"), holding(lives=NUMBER)]},
        "Dog": {"allOf": [named("Pet"), holding(["breed"], breed=TEXT)]},
    }
    schema = ArgumentSchema(parameters_of(document(with_body(named("Pet")), schemas=schemas)))
    pets = [{"kind": "cat"}, {"kind": "dog", "breed": "pug"}, {"kind": "dog"}, {"kind": "fish"}]
    assert [not schema.findings({"body": pet}) for pet in pets] == [True, True, False, False]


def key(location, name, description=""):
    return {"type": "apiKey", "in": location, "name": name, "description": description}


@pytest.mark.parametrize(
    ("scheme", "header", "value"),
    [
        ({"type": "http", "scheme": "Bearer"}, "Authorization", "Bearer SHOP_TOKEN"),
        ({"type": "openIdConnect"}, "Authorization", "Bearer SHOP_TOKEN"),
        ({"type": "http", "scheme": "basic"}, "Authorization", "Basic U0hPUF9VU0VSTkFNRTpTSE9QX1BBU1NXT1JE"),
        (key("header", "X-Api-Key"), "X-Api-Key", "SHOP_API_KEY"),
        (key("cookie", "session"), "Cookie", "session=SHOP_SESSION"),
        (key("header", "Authorization", 'With the prefix "Token".'), "Authorization", "Token SHOP_TOKEN"),
        (key("header", "Authorization", "As `Bot <token>`."), "Authorization", "Bot SHOP_TOKEN"),
        (key("header", "authorization", "Your token."), "Authorization", "SHOP_TOKEN"),
    ],
)
@pytest.mark.parametrize("security", [[{"s": []}], []], ids=["asked for", "forgotten"])
def test_a_scheme_becomes_a_secret(scheme, header, value, security):
    assert sent(document(schemes={"s": scheme}, security=security)).headers[header] == value


def test_an_operation_that_is_declared_public_still_gets_its_upstreams_credential():
    content = document({"security": []}, schemes={"s": {"type": "oauth2"}}, security=[{"s": []}])
    content["paths"]["/b"] = {"get": {}}
    assert sent(content).headers["Authorization"] == "Bearer SHOP_TOKEN"


def test_a_key_in_the_query_is_a_secret_and_no_argument():
    operation = taking(parameter("key", required=True), parameter("q"))
    content = document(operation, schemes={"s": key("query", "key")}, security=[{"s": []}])
    assert list(parameters_of(content)["properties"]) == ["q"]
    assert sent(content, {"q": "a"}).url == f"{BASE}/things?key=SHOP_KEY&q=a"


def test_of_several_schemes_the_safest_is_sent_and_an_operation_may_have_its_own():
    schemes = {"query": key("query", "k"), "basic": {"type": "basic"}, "oauth": {"type": "oauth2"}}
    content = document(
        schemes=schemes | {"admin": key("header", "Admin")}, security=[{n: []} for n in schemes]
    )
    content["paths"]["/admin"] = {"get": {"security": [{"admin": []}]}}
    assert list(imported(content).secrets) == ["shop_token", "shop_admin"]
    assert list(imported(content, only=["it"]).secrets) == ["shop_token"]
    assert sent(content, tool="get_admin").headers["Admin"] == "SHOP_ADMIN"


def test_a_parameter_that_holds_a_credential_is_a_secret_and_others_like_it_are_not():
    credentials = [
        parameter("X-Auth-Token", "header"),
        parameter("api_key"),
        parameter("token", description="Authentication token."),
    ]
    others = [parameter("Idempotency-Key", "header"), parameter("page_token"), parameter("key")]
    content = document(taking(*credentials, *others))
    assert list(parameters_of(content)["properties"]) == [each["name"] for each in others]
    request = sent(content)
    assert request.url == f"{BASE}/things?api_key=SHOP_API_KEY&token=SHOP_TOKEN"
    assert request.headers["X-Auth-Token"] == "SHOP_AUTH_TOKEN"


def test_a_scheme_that_cant_be_sent_is_named():
    content = document(schemes={"cert": {"type": "mutualTLS"}}, security=[{"cert": []}])
    assert "No credential is sent for the scheme cert" in imported(content).notes[0]


@pytest.mark.parametrize(
    ("root", "source", "url"),
    [
        (
            {"servers": [{"url": "https://{r}.shop.example/", "variables": {"r": {"default": "eu"}}}]},
            "",
            "https://eu.shop.example",
        ),
        ({"servers": [{"url": "https://{tenant}.shop.example"}]}, "https://docs.example/a", None),
        ({"servers": [{"url": "https://shop.example/${secret:a}"}]}, "", None),
        ({"servers": [{"url": "/v2"}]}, "http://127.0.0.1:1/docs/a.json?token=t", "http://127.0.0.1:1/v2"),
        ({"servers": []}, "http://127.0.0.1:1/docs/a.json", "http://127.0.0.1:1"),
        ({"servers": [{"url": "/v2"}]}, "", None),
        ({"swagger": "2.0", "schemes": ["http", "https"]}, "", BASE),
        (
            {"swagger": "2.0", "schemes": ["https"], "host": ""},
            "http://127.0.0.1:1/a",
            "http://127.0.0.1:1/v1",
        ),
    ],
)
def test_the_base_url_is_fixed_at_import(root, source, url):
    assert imported(document(**root), Whereabouts(source=source)).upstreams["shop"].get("url") == url


def test_an_operation_on_another_host_gets_an_upstream_unless_a_url_is_given():
    content = document({"servers": [{"url": "https://files.example"}]})
    content["paths"]["/b"] = {"servers": [{"url": f"{BASE}/beta"}], "get": {}}
    assert list(imported(content).upstreams) == ["shop", "shop_files_example"]
    assert (sent(content).url, sent(content, tool="get_b").url) == (
        "https://files.example/things",
        f"{BASE}/beta/b",
    )
    local = imported(content, Whereabouts("http://127.0.0.1:1"))
    assert local.upstreams == {"shop": {"url": "http://127.0.0.1:1"}}
    assert "files.example" not in json.dumps(local.tools)


@pytest.mark.parametrize(("security", "header"), [([], None), ([{"s": []}], "Bearer SHOP_TOKEN")])
def test_another_host_gets_a_credential_only_where_the_operation_asks_for_it(security, header):
    operation = {"servers": [{"url": "https://files.example"}], "security": security}
    content = document(operation, schemes={"s": {"type": "oauth2"}}, security=[{"s": []}])
    content["paths"]["/b"] = {"get": {}}
    assert sent(content).headers.get("Authorization") == header


def test_names_are_derived_mended_and_distinct_whatever_the_selection():
    ids = ["issues/list", "issues_list", "issues_list", "x" * 70, None, "get_call_result"]
    paths = {f"/p{n}/{{id}}": {"get": {"operationId": name}} for n, name in enumerate(ids)}
    names = list(imported(document(paths=paths)).tools)
    assert names[:3] == ["issues_list_3", "issues_list", "issues_list_2"]
    assert (len(names[3]), names[4:]) == (64, ["get_p4_by_id", "get_call_result_2"])
    assert list(imported(document(paths=paths), only=["issues/*"]).tools) == ["issues_list_3"]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *(
            (name, True)
            for name in ("auth_revoke", "apps.uninstall", "views_open", "logoutUser", "getOrCreateCart")
        ),
        *(
            (name, False)
            for name in ("getMergeBase", "listUpdates", "team_accessLogs", "open_nodes", "settings")
        ),
    ],
)
def test_a_get_is_a_write_if_its_name_says_so(name, changes):
    [tool] = imported(document({"operationId": name}, method="get"), reuse=60).tools.values()
    assert (tool["read_only"], "reuse" in tool) == (not changes, not changes)


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (with_body({"$ref": "https://shop.example/a.json"}), "never fetched"),
        (with_body(holding(a={"$ref": "file:///a.json"})), "never fetched"),
        (with_body(named("Missing")), "the document doesn't define"),
        (taking({"$ref": "#/paths/~1bad/post/parameters/0"}), "refers to itself"),
        (taking({"in": "query"}), "has no name"),
        (taking(parameter("a", "ether")), "where none can be sent"),
        (taking(parameter("a b", "header")), "not a valid header name"),
        (with_body({}, "multipart/mixed"), "can't be sent"),
        ({"parameters": "none"}, "not a list"),
        (None, "not an operation"),
    ],
)
def test_a_bad_operation_costs_only_itself(operation, reason):
    content = document({"responses": {"200": {"$ref": "elsewhere.yaml"}}})
    content["paths"]["/bad"] = {"post": operation}
    result = imported(content)
    assert (list(result.tools), [each.name for each in result.skipped]) == (["it"], ["post_bad"])
    assert reason in result.skipped[0].reason


def test_yaml_is_read_as_the_json_that_it_stands_for():
    text = "\ufeffa: {200: [NO, 2026-01-02, 1.10, .inf]}\r\nb: 1\r\nb: 2\r\n"
    assert parse_document(text.encode("utf-16-le")) == {
        "a": {"200": ["NO", "2026-01-02", 1.1, ".inf"]},
        "b": 2,
    }
    assert parse_document("a: 37.774929500000001") == {"a": 37.7749295}
    assert parse_document("a: it\x92s") == {"a": "it\ufffds"}
    assert parse_document(b'{"a": "caf\xe9 \\ud83d"}') == {"a": "caf\ufffd ?"}


def test_no_damage_to_a_document_crashes_the_import():
    operation = taking(
        parameter("id", "path"),
        parameter("q", schema=LIST, style="form"),
        parameter("V", "header", TEXT | {"default": "1"}),
    )
    operation |= with_body(named("A")) | {
        "tags": ["a"],
        "servers": [{"url": "/{v}", "variables": {"v": {"default": "a"}}}],
    }
    operation["requestBody"]["content"][MULTIPART] = {
        "schema": holding(a=LIST),
        "encoding": {"a": {"style": "form"}},
    }
    union = {"oneOf": [named("A"), TEXT], "discriminator": {"propertyName": "a", "mapping": {"x": "A"}}}
    schemas = {"A": {"allOf": [holding(["a"], a=TEXT | {"enum": ["x"], "pattern": "x"}, b=union)]}}
    whole = document(
        operation, "/a/{id}", schemas=schemas, schemes={"s": key("header", "K")}, security=[{"s": []}]
    )
    whole["paths"]["/good"] = {"get": {}}
    junk = [
        None,
        True,
        1.5,
        float("nan"),
        "",
        "{",
        "#/",
        "#/paths",
        [],
        [None],
        [[]],
        {},
        {"$ref": "#"},
        {"$ref": 1},
    ]
    chance, survived = random.Random(1), 0
    for _ in range(300):
        content = json.loads(json.dumps(whole))
        containers = [content]
        for each in containers:
            members = each.values() if isinstance(each, dict) else each
            containers += [member for member in members if member and isinstance(member, dict | list)]
        for each in chance.sample(containers, 2):
            each[chance.choice(list(each) if isinstance(each, dict) else range(len(each)))] = chance.choice(
                junk
            )
        try:
            survived += "get_good" in imported(parse_document(json.dumps(content))).tools
        except CannotImport:
            continue
    assert survived > 250
