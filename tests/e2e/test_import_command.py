"""`toolstash import openapi`, and the files that it writes."""

import json
from pathlib import Path

import jsonschema_rs
import pytest

from tests.support.terminal import Terminal
from toolstash.definitions.files import read_agent_file

SHOP = {
    "openapi": "3.1.0",
    "servers": [{"url": "https://shop.example"}],
    "security": [{"oauth": []}],
    "components": {"securitySchemes": {"oauth": {"type": "oauth2"}}},
    "paths": {
        "/orders": {
            "get": {"operationId": "listOrders", "tags": ["Orders"]},
            "post": {"operationId": "createOrder", "tags": ["Orders"]},
        },
        "/stock": {"get": {"operationId": "getStock"}, "put": {"$ref": "stock.yaml"}},
    },
}
IMPORT = "import openapi shop.json --as shop"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    terminal.write(SHOP, "shop.json")
    return terminal


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_an_import_says_what_it_did_and_passes_a_strict_check(run):
    out = run(f"{IMPORT} --reuse 60").out
    assert "Imported 3 tools to shop.tools.yaml: 2 read-only, 1 write." in out
    assert (
        f"Calls to shop go to {read_agent_file('agent.yaml').document['upstreams']['shop']['url']}\n" in out
    )
    assert all(
        text in out for text in ("listOrders, getStock", "Skipped put_stock", "TOOLSTASH_SECRET_SHOP_TOKEN=")
    )
    assert "agent shop, 3 tools" in run("check --strict").out
    assert read_agent_file("agent.yaml").document["for_models"] == {"result_chars": 20_000}


@pytest.mark.parametrize(("options", "ttl"), [("--shadow", {}), ("--reuse 300 --shadow", {"ttl": 300})])
def test_reads_can_start_in_shadow(run, options, ttl):
    assert "Reuse is tried in shadow" in run(f"{IMPORT} {options}").out
    tools = read_agent_file("agent.yaml").document["tools"]
    assert (tools["listOrders"]["reuse"], "reuse" in tools["createOrder"]) == (
        ttl | {"mode": "shadow"},
        False,
    )
    assert f"# Options: {options}\n" in Path("shop.tools.yaml").read_text()


@pytest.mark.parametrize(
    ("options", "names", "skipped"),
    [
        ("", ["listOrders", "createOrder", "getStock"], ["put_stock"]),
        ("--only '*Order*' --except 'create*'", ["listOrders"], []),
        ("--only listOrders,getStock", ["listOrders", "getStock"], []),
        ("--tag orders --prefix s_", ["s_listOrders", "s_createOrder"], []),
    ],
)
def test_a_selection_is_reported_as_json(run, options, names, skipped):
    report = run(f"{IMPORT} {options} --json").json
    assert (report["imported"], [each["name"] for each in report["skipped"]]) == (names, skipped)
    assert list(read_agent_file("agent.yaml").document["tools"]) == names


def test_a_tool_named_read_result_keeps_its_name(run):
    paths = {"/results": {"get": {"operationId": "read_result", "responses": {}}}}
    run.write(SHOP | {"paths": paths}, "shop.json")
    run(IMPORT)
    assert "1 tool" in run("check").out
    assert list(read_agent_file("agent.yaml").document["tools"]) == ["read_result"]


def test_importing_again_rewrites_only_the_generated_file(run):
    run(f"{IMPORT} --except getStock")
    with Path("agent.yaml").open("a") as file:
        file.write("tools:\n  listOrders: {select: '[].id'}  # mine\n")
    before = files()
    assert "Nothing changed" in run(f"{IMPORT} --except getStock").out
    assert files() == before

    out = run(f"{IMPORT} --except createOrder --reuse 5").out
    assert out.splitlines()[1:4] == ["+ getStock", "- createOrder", "~ listOrders: reuse"]
    assert files()["agent.yaml"] == before["agent.yaml"]
    assert "agent.yaml:19: tools.listOrders: is not an included tool" in run(f"{IMPORT} --only getStock").err


@pytest.mark.parametrize(
    "text",
    [
        "# Größe 😀\nagent: mine  # why\n\ntools:\n  own:\n    code:\n      source: |\n        1\n# end",
        "agent: mine # why\ninclude:\nsecrets: {a: {}}\nupstreams:\n    other: {url: 'https://é.example'}\n",
        "---\nagent: mine # why\ninclude: []\nsecrets: ~\n...\n",
        "{agent: mine} # why",
    ],
)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_an_agent_file_keeps_its_comments_line_ends_and_encoding(run, text, encoding, newline):
    Path("agent.yaml").write_text(text, encoding, newline=newline)
    run(IMPORT)
    after = Path("agent.yaml").read_bytes().decode(encoding)
    assert all(line[line.index("#") :] in after for line in text.splitlines() if "#" in line)
    assert after.count("\n") == after.count(newline)
    assert "agent mine" in run("check").out


def test_an_upstream_of_the_users_own_is_kept_and_needs_no_new_secret(run):
    own = {"url": "https://staging.shop.example", "headers": {"Authorization": "Bearer ${secret:mine}"}}
    run.write({"agent": "a", "secrets": {"mine": {}}, "upstreams": {"shop": own}})
    assert "keeps its own upstreams.shop.url" in run(f"{IMPORT} --only 'list*'").err
    whole = read_agent_file("agent.yaml").document
    assert (whole["upstreams"], whole["secrets"]) == ({"shop": own}, {"mine": {}})
    assert "# Options: --only 'list*'\n" in Path("shop.tools.yaml").read_text()


def test_a_url_that_the_files_upstream_would_overrule_is_refused(run):
    run(f"{IMPORT} --only 'list*' --url https://old.example")
    before = Path("shop.tools.yaml").read_text()
    refusal = run(f"{IMPORT} --url https://new.example", code=1).err
    assert "would call https://old.example and not https://new.example" in " ".join(refusal.split())
    assert Path("shop.tools.yaml").read_text() == before


def test_the_editors_schema_takes_include_and_settings_for_included_tools(run):
    run("init")
    run(IMPORT)
    editor = jsonschema_rs.validator_for(json.loads(Path("agent.schema.json").read_text()))
    own = read_agent_file("agent.yaml").sources[0].value
    own["tools"] |= {"getStock": None, "listOrders": {"select": "id", "http": {"paginate": {"next": "link"}}}}
    editor.validate(own)


@pytest.mark.parametrize(
    ("name", "form"), [("a.json", '{"agent": "a", "x-pi": %s}'), ("a.yaml", "agent: a\nx-pi: %s\n")]
)
def test_a_long_number_in_the_agent_file_stays_as_it_is(run, name, form):
    Path(name).write_text(form % "3.14159265358979323846")
    run(f"{IMPORT} --file {name}")
    assert "3.14159265358979323846" in Path(name).read_text()


def test_the_files_go_beside_the_agent_file_which_may_be_json(run):
    run("import openapi - --as shop --file agents/a.json", stdin=json.dumps(SHOP).encode())
    assert json.loads(Path("agents/a.json").read_text())["include"] == ["shop.tools.yaml"]
    assert "3 tools" in run("check agents/a.json").out


@pytest.mark.parametrize(
    ("present", "options", "cause"),
    [
        ({"shop.tools.yaml": "tools: {}"}, "", "wasn't written by an import"),
        (
            {"agent.yaml": "agent: a\ntools:\n  getStock: {code: {source: ''}}"},
            "",
            "Tell them apart with --prefix",
        ),
        ({"agent.yaml": "agent: ["}, "", "agent.yaml:1: syntax error"),
        ({"shop.json": json.dumps(SHOP | {"servers": []})}, "", "Give its base URL with --url"),
        ({}, "--url shop.example", "must start with https://"),
        ({}, "--tag order", 'did you mean "Orders"'),
        ({}, "--header Authorization=UNSET_TOKEN", "UNSET_TOKEN is not set"),
    ],
)
def test_a_refused_import_writes_nothing(run, present, options, cause):
    for name, text in present.items():
        Path(name).write_text(text)
    before = files()
    assert cause in run(f"{IMPORT} {options}", code=1).err
    assert files() == before


def test_a_selection_over_the_size_limit_names_the_largest_tools(run):
    def operation(size):
        return {"get": {"parameters": [{"name": "a", "in": "query", "description": "x" * size}]}}

    run.write(SHOP | {"paths": {"/a": operation(2_000_000), "/b": operation(3_000_000)}}, "shop.json")
    assert "The largest are get_b (2,929.9 KB), get_a" in run(IMPORT, code=1).err


def test_a_header_reaches_a_private_document_and_is_written_as_a_secret(run, upstream, monkeypatch):
    upstream.on("/", {"openapi": "3.0.0", "paths": {"/a": {"get": {}}}})
    monkeypatch.setenv("SHOP", "a-token-for-the-shop")
    ran = run(f"import openapi {upstream.url}/spec --as shop --header 'Authorization: Bearer $SHOP'")
    assert upstream.requests[0].headers["Authorization"] == "Bearer a-token-for-the-shop"
    assert "a-token-for-the-shop" not in f"{files()}{ran}"
    assert read_agent_file("agent.yaml").document["upstreams"] == {
        "shop": {"url": upstream.url, "headers": {"Authorization": "Bearer ${secret:shop_token}"}}
    }
