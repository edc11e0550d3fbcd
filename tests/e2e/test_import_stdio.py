"""`toolstash import mcp` from a desktop client's config or a command, and `mcp.json` as people have it."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.mcp_scripted import ScriptedServer
from tests.support.stdio_scripted import COMMAND
from tests.support.terminal import Terminal
from toolstash.definitions.files import read_agent_file
from toolstash.stdio.config import Config, ConfigError, Program, parse
from toolstash.stdio.credentials import looks_like_credential

URL = "postgresql://app:hunter2-hunter2@db.example/shop"
ENTRY = {"command": COMMAND[0], "args": [*COMMAND[1:], "legacy"]}
CLEAN = json.dumps({"mcpServers": {"db": ENTRY}}, indent=2)
VS_CODE = f"""\
// "servers": {{ goes below
{{
  "inputs": [{{"id": "key", "type": "promptString"}}],
  "servers": {{ /* mine */
    "db": {json.dumps(ENTRY | {"type": "stdio"})},
  }},
}}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "project").mkdir()
    return Terminal(tmp_path / "project", monkeypatch, capsys)


def desktop(**servers):
    Path("../desktop.json").write_text(json.dumps({"mcpServers": servers, "preferences": {}}))
    return "import mcp --config ../desktop.json --as db"


def agent():
    return read_agent_file(Path("agent.yaml")).document


def all_written():
    return "".join(path.read_text() for path in Path().iterdir() if path.is_file())


def test_a_credential_becomes_a_secret_and_is_written_nowhere(run):
    command = desktop(db=ENTRY | {"env": {"DB_URL": URL, "MAX_TOKENS": 40}}, other={"command": 1})

    ran = run(f"{command} --reuse 60")

    upstream = {"server": "db", "env": {"DB_URL": "${secret:db_url}"}, "timeout": 25}
    assert (agent()["upstreams"], list(agent()["secrets"])) == ({"db": upstream}, ["db_url"])
    assert agent()["tools"]["get_state"]["reuse"] == {"ttl": 60}
    entry = ENTRY | {"env": {"DB_URL": "${DB_URL}", "MAX_TOKENS": "40"}}
    assert json.loads(Path("mcp.json").read_text()) == {"mcpServers": {"db": entry}}
    assert "hunter2" not in all_written() + ran.out + ran.err
    assert "TOOLSTASH_SECRET_DB_URL=... toolstash dev" in ran.out
    assert "Nothing changed" in run(f"{command} --reuse 60").out


def test_a_value_in_doubt_is_not_copied_and_is_redacted_unless_it_is_a_word(run):
    run(desktop(db=ENTRY | {"env": {"ACME": "q7Zk2-hunter2", "TABLE": "customers", "PGUSER": "app"}}))

    assert Config.read(Path("mcp.json")).server("db").env == {
        "ACME": "${ACME}",
        "TABLE": "${TABLE}",
        "PGUSER": "app",
    }
    assert {name: each.get("redact", True) for name, each in agent()["secrets"].items()} == {
        "db_acme": True,
        "db_table": False,
    }
    assert "hunter2" not in all_written()


def test_a_placeholder_takes_its_value_from_the_environment(run, monkeypatch):
    command = desktop(db=ENTRY | {"env": {"KEY": "${input:key}", "ZONE": "${ZONE:-north}"}})
    assert "Set TOOLSTASH_SECRET_DB_KEY" in run(command, code=1).err
    assert all_written() == ""

    monkeypatch.setenv("TOOLSTASH_SECRET_DB_KEY", "a-key")
    run(command)

    assert Config.read(Path("mcp.json")).server("db").env == {"KEY": "${input:key}", "ZONE": "north"}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        VS_CODE.encode(),
        json.dumps({"mcpServers": {"db": ENTRY | {"env": {"LIMIT": float("inf"), "GONE": None}}}}).encode(),
        json.dumps({"mcp": {"servers": {"db": ENTRY}}}).encode(),
        json.dumps({"mcpServers": {"db": {"command": shlex.join([*COMMAND, "legacy"])}}}).encode(),
    ],
    ids=["clean", "windows", "utf-16", "vs-code", "odd-values", "settings", "cursor"],
)
def test_a_file_as_people_save_it_is_read_and_added_to_without_losing_anything(run, content):
    file = Path("mcp.json")
    file.write_bytes(content)

    assert run("import mcp --config mcp.json --as db --json").json["imported"] == ["get_state"]
    assert file.read_bytes() == content

    line = shlex.join(["LEVEL=2", *COMMAND, "modern"])
    run(f"import mcp --command {shlex.quote(line)} --as new --prefix new_")

    assert Config.read(file).server("new").env == {"LEVEL": "2"}
    assert Config.read(file).server("db").command == [*COMMAND, "legacy"]
    remaining = iter(file.read_bytes())
    assert all(byte in remaining for byte in content)


def test_a_command_line_may_be_longer_than_a_file_name(run):
    words = ["docker", "run", *["-e", "SETTING"] * 30, "server"]
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"db": {"command": shlex.join(words)}}}))

    assert Config.read(Path("mcp.json")).server("db").command == words
    assert "use --command" in run(f"import mcp {shlex.quote(shlex.join(words))} --as db", code=1).err


def test_a_header_that_the_server_fills_in_itself_is_no_credential(run):
    arguments = [*ENTRY["args"], "--header", "Authorization: Bearer ${TOKEN}"]

    run(desktop(db=ENTRY | {"args": arguments, "env": {"TOKEN": "hunter2-hunter2"}}))

    assert Config.read(Path("mcp.json")).server("db").command[1:] == arguments
    assert "hunter2" not in all_written()


def test_relative_paths_keep_their_meaning_in_the_copy(run, tmp_path):
    (tmp_path / ".vscode").mkdir()
    entry = ENTRY | {"args": [*ENTRY["args"], ".", "${workspaceFolder}/data"]}
    (tmp_path / ".vscode/mcp.json").write_text(json.dumps({"servers": {"My files": entry}}))

    run("import mcp --config ../.vscode/mcp.json --as files")

    copy = Config.read(Path("mcp.json")).server("My files")
    assert (copy.cwd, copy.command[-2:]) == (str(tmp_path), [".", f"{tmp_path}/data"])
    assert agent()["upstreams"]["files"]["server"] == "My files"


def test_an_entry_with_a_url_is_an_http_server(run, upstream, monkeypatch):
    server = ScriptedServer(upstream, "modern")
    server.on["tools/list"] = {"tools": [{"name": "ping", "inputSchema": {}}]}
    monkeypatch.setenv("DB_TOKEN", "a-token-of-mine")

    run(
        desktop(
            db={"type": "http", "url": server.url, "headers": {"Authorization": "Bearer ${env:DB_TOKEN}"}}
        )
    )

    assert server.seen()[-1].headers["Authorization"] == "Bearer a-token-of-mine"
    assert agent()["upstreams"]["db"]["headers"] == {"Authorization": "Bearer ${secret:db_token}"}
    assert not Path("mcp.json").exists()


@pytest.mark.parametrize(
    ("servers", "said"),
    [
        ({"a": ENTRY, "b": ENTRY}, "has no server `db`; choose from"),
        ({"db": {}}, "neither a `command` nor a `url`"),
        ({"db": ENTRY | {"args": "one"}}, "`$.args`"),
        ({"db": ENTRY | {"disabled": True}}, "is disabled"),
        ({"db": ENTRY | {"args": ["${input:folder}"]}}, "${input:folder} where nothing fills it in"),
        ({"db": ENTRY | {"args": ["${KEY}"], "env": {"KEY": URL}}}, "${KEY} where nothing fills it in"),
        ({"db": ENTRY | {"args": ["-y", "server", URL]}}, "credential in its argument 3"),
        ({"db": ENTRY | {"args": ["--api-key", "hunter2-hunter2"]}}, "credential in its argument 2"),
        ({"db": ENTRY | {"args": ["--acme", "hunter2Xq81LmZp04RtVb6"]}}, "credential in its argument 2"),
        ({"db": {"command": "no-such-program"}}, "no-such-program can't be run"),
        (
            {"db": ENTRY | {"args": [*COMMAND[1:], "broken"], "env": {"TOKEN": URL}}},
            "No access with [redacted",
        ),
    ],
)
def test_an_entry_that_cannot_be_used_is_explained_and_nothing_is_written(run, servers, said):
    error = run(desktop(**servers), code=1).err

    assert said in error
    assert "hunter2" not in error
    assert all_written() == ""


def test_a_server_of_the_same_name_is_never_replaced(run):
    Path("mcp.json").write_text(CLEAN)

    assert "another server named `db`" in run("import mcp --command 'uvx other' --as db", code=1).err
    assert all_written() == CLEAN


@pytest.mark.parametrize(
    ("name", "value", "is_credential"),
    [
        ("GITHUB_PERSONAL_ACCESS_TOKEN", "abc", True),
        ("BRAVE_API_KEY", "abc", True),
        ("MYSQL_PASS", "1234", True),
        ("PGPASSWORD", "abc", True),
        ("AWS_SECRET_ACCESS_KEY", "/abc+def/ghi", True),
        ("MDB_MCP_CONNECTION_STRING", "mongodb+srv://me:pw@cluster.example/db", True),
        ("REDIS_URL", "redis://:pw@localhost", True),
        ("CONNECTION", "Server=db;User Id=sa;Password=abc;", True),
        ("ENDPOINT", "https://api.example/mcp?api_key=abc", True),
        ("OPENAPI_MCP_HEADERS", '{"Authorization": "Bearer ntn_abcdefgh"}', True),
        ("DB_URL", "sqlite:///shop.db", False),
        ("DB_URL", "postgresql://me@localhost:5432/shop", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json", False),
        ("MAX_TOKENS", "4000", False),
        ("API_KEY", "", False),
        ("", "@modelcontextprotocol/server-filesystem@1.0", False),
        ("", "https://mcp.example/s/Xq81LmZp04RtVb6Xq81LmZp0/mcp", True),
        ("", "git+https://git.example/server@" + "0f" * 20, False),
        ("", "--folder=/var/folders/zz/zyxvpxvq6csfxvn0n0000000000000/T", False),
    ],
)
def test_what_looks_like_a_credential(name, value, is_credential):
    assert looks_like_credential(name, value) == is_credential


@pytest.mark.parametrize(
    ("name", "value", "is_copied"),
    [
        ("ACME", "9f8e7d6c5b4a", False),
        ("ACME", "sunshine", False),
        ("ACME", "abcd efgh ijkl mnop", False),
        ("ACME", "12345678", False),
        ("ACME", "/Kq3+xZ9/pLm", False),
        ("ACME_ID", "0b0e1c52-3f5b-4c0a-9d53-6a1f0c6f7a11", False),
        ("ACME_URL", "https://hooks.example/T01/aBcDeFgHiJ", False),
        ("DB_PW", "1234", False),
        ("ACME", "true", True),
        ("ACME", "0.7", True),
        ("ACME", "https://api.example/v2", True),
        ("ACME", "~/My Documents/notes2024.db", True),
        ("DB_URL", "postgresql://me@localhost:5432/shop", True),
        ("AWS_REGION", "eu-west-1", True),
        ("TZ", "America/New_York", True),
        ("QUERY_TIMEOUT", "300000", True),
    ],
)
def test_only_what_is_plainly_a_setting_goes_with_the_command(name, value, is_copied):
    assert Program(["uvx"], None, {name: value}).launch(Path()).env == ({name: value} if is_copied else {})


def test_comments_and_trailing_commas_are_not_looked_for_in_strings():
    strings = ["https://a.example/*", "*/", '",]', "\\", ", }"]
    text = f'{{"a": {json.dumps(strings)[:-1]}, // it\'s "last\r /* ] */ ], }}'

    assert parse(text, Path("mcp.json")) == {"a": strings}


@pytest.mark.parametrize(
    ("text", "said"), [('/* a\nb */ {"a": 1\n"b": 2}', "line 3 column 1"), ('{"a": 1, "a": 2}', '"a" twice')]
)
def test_a_file_that_is_not_json_is_explained(text, said):
    with pytest.raises(ConfigError, match=said):
        parse(text, Path("mcp.json"))
