"""`include`: other files' tools, with the agent file's settings laid over them."""

from pathlib import Path

import pytest

from toolstash.definitions.files import AgentFileError, load_checked
from toolstash.local.watching import FileWatcher

TOOLS = """\
tools:
  read:
    description: Theirs.
    http: {url: "https://shop.example/a", headers: {A: "1", B: "2"}}
    read_only: true
    reuse: {ttl: 60}
  search:
    http: {method: POST, url: "https://shop.example/b"}
    read_only: false
"""
HEAD = "agent: shop\ninclude: [more/shop.yaml]\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("more").mkdir()

    def whole(own, included=TOOLS):
        Path("agent.yaml").write_text(own)
        Path("more/shop.yaml").write_text(included)
        return load_checked("agent.yaml")[0].document

    return whole


def test_settings_are_merged_over_an_included_tool(load):
    settings = "{select: id, description: null, http: {headers: {B: null, C: '3'}}, reuse: {share: account}}"
    whole = load(f"{HEAD}tools:\n  read: {settings}\n  search: null\n  own: {{code: {{source: ''}}}}")
    assert (list(whole), list(whole["tools"])) == (["agent", "tools"], ["read", "own"])
    assert whole["tools"]["read"] == {
        "http": {"url": "https://shop.example/a", "headers": {"A": "1", "C": "3"}},
        "read_only": True,
        "reuse": {"ttl": 60, "share": "account"},
        "select": "id",
    }


@pytest.mark.parametrize("settings", ["{read_only: false}", "{writes: []}"])
def test_calling_an_included_read_a_write_ends_its_reuse(load, settings):
    assert "reuse" not in load(f"{HEAD}tools:\n  read: {settings}")["tools"]["read"]


def test_globs_are_laid_over_included_tools_in_order_and_before_names(load):
    own = """tools:
  search: {select: mine}
  "*": {select: all, cost: 1, timeout: 5}
  "s[aeiou]ar?h": {read_only: true, reuse: {}, cost: 2}
  second: {code: {source: ''}}
"""
    tools = load(HEAD + own)["tools"]
    shown = {name: [tool.get(key) for key in ("select", "cost", "reuse")] for name, tool in tools.items()}
    assert shown == {"read": ["all", 1, {"ttl": 60}], "search": ["mine", 2, {}], "second": [None] * 3}


def test_a_glob_removes_tools_but_those_that_are_named(load):
    assert list(load(f"{HEAD}tools: {{'*': null, read: {{}}}}")["tools"]) == ["read"]


@pytest.mark.parametrize("mend", ["{read_only: true}", "{reuse: null}", "null"])
def test_a_globs_reuse_of_a_write_is_refused_until_its_name_mends_that(load, mend):
    own = f"{HEAD}tools:\n  '*': {{reuse: {{}}}}\n"
    with pytest.raises(AgentFileError, match=r"agent.yaml:4: .*is for search, which is included as a write"):
        load(own)
    assert "read" in load(f"{own}  search: {mend}")["tools"]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (f"{HEAD}tools:\n  'raed*': {{cost: 1}}", "agent.yaml:4: .* matches no included tool; choose from"),
        ("agent: shop\ntools:\n  'a*': {cost: 1}", "agent.yaml:3: .* matches no included tool; a glob is"),
        (f"{HEAD}tools:\n  'r*':\n    reuse: {{ttl: 0}}", "agent.yaml:5: tools.read.reuse.ttl: must be"),
    ],
)
def test_a_mistake_in_a_glob_is_shown_at_its_line(load, own, message):
    with pytest.raises(AgentFileError, match=message):
        load(own)


def test_a_rule_with_records_leaves_an_included_reads_reuse(load):
    tool = load(f"{HEAD}tools:\n  read: {{read_only: {{when: a}}, writes: [a]}}")["tools"]["read"]
    assert (tool["read_only"], tool["reuse"]) == ({"when": "a"}, {"ttl": 60})


def test_records_for_an_included_write_change_nothing_else_of_it(load):
    plain = load(HEAD)["tools"]["search"]
    assert load(f"{HEAD}tools:\n  search: {{writes: [a]}}")["tools"]["search"] == plain | {"writes": ["a"]}


@pytest.mark.parametrize(
    ("own", "included", "start"),
    [
        (
            HEAD,
            TOOLS.replace("ttl: 60", "ttl: 0"),
            "more/shop.yaml:6: tools.read.reuse.ttl: must be at least",
        ),
        (
            f"{HEAD}tools:\n  read:\n    select: id",
            TOOLS.replace("https", "ftp"),
            "more/shop.yaml:4: tools.read.http.url",
        ),
        (f"{HEAD}tools:\n  read:\n    reuse: {{ttl: 0}}", TOOLS, "agent.yaml:5: tools.read.reuse.ttl"),
        (f"{HEAD}tools:\n  read:\n    http: {{url: null}}", TOOLS, "agent.yaml:5: tools.read.http.url"),
        (
            f"{HEAD}tools:\n  raed: {{select: id}}",
            TOOLS,
            'agent.yaml:4: tools.raed: is not an included tool; did you mean "read"',
        ),
        (
            f"{HEAD}tools:\n  search: {{reuse: {{}}}}",
            TOOLS,
            "agent.yaml:4: tools.search.reuse: is for a tool that is included as a write",
        ),
        (HEAD, "tools:\n\tread: {}", "more/shop.yaml:2: syntax error"),
        (HEAD, "\ninclude: [../agent.yaml]", "more/shop.yaml:2: include: belongs in the agent file"),
        ("agent: shop\ninclude: [agent.yaml]", TOOLS, "agent.yaml:1: agent: belongs in the agent file"),
        (
            "agent: shop\ninclude:\n- more/shop.yaml\n- gone.yaml",
            TOOLS,
            "agent.yaml:4: include[1]: there is no file gone.yaml",
        ),
        (
            "agent: shop\nincludes: []",
            TOOLS,
            'agent.yaml:2: includes: is not a known field; did you mean "include"',
        ),
        ("agent: shop\ninclude: more/shop.yaml", TOOLS, "agent.yaml:2: include: must be a list of files"),
    ],
)
def test_a_mistake_is_placed_in_the_file_that_has_it(load, own, included, start):
    with pytest.raises(AgentFileError) as refusal:
        load(own, included)
    assert str(refusal.value).startswith(start)


def test_two_included_files_cant_have_the_same_tool(load):
    Path("other.yaml").write_text(TOOLS)
    with pytest.raises(AgentFileError, match=r"other.yaml:2: tools.read: is in more/shop.yaml too"):
        load("agent: shop\ninclude: [more/shop.yaml, other.yaml]")


def test_dev_notices_a_change_to_an_included_file(load):
    load(HEAD)
    changes = []
    watcher = FileWatcher(Path("agent.yaml"), lambda: changes.append(True))
    Path("more/shop.yaml").write_text("tools: {}")
    for _ in range(3):
        watcher.poll()
    assert changes == [True]
