import codecs
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolstash.definitions.files import AgentFileError, load_checked, read_agent_file
from toolstash.definitions.findings import Finding
from toolstash.definitions.yamltext import YamlDocument, dump_yaml

CLEAN = """\
agent: support
description: Café ☕ 😀
tools:
  hello:
    code:
      source: |
        const a = 1;
        return a;
    reads:
      - first
      - second
"""
DOCUMENT = {
    "agent": "support",
    "description": "Café ☕ 😀",
    "tools": {"hello": {"code": {"source": "const a = 1;\nreturn a;\n"}, "reads": ["first", "second"]}},
}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content, name="agent.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save


def lines_of(file, *places):
    return [file.locate([Finding(place, "")])[0].line for place in places]


def refusal(path, read=read_agent_file):
    with pytest.raises(AgentFileError) as raised:
        read(path)
    return str(raised.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(saved, encoding, newline):
    file = read_agent_file(saved(CLEAN.replace("\n", newline).encode(encoding)))
    assert file.document == DOCUMENT
    assert lines_of(file, ("tools", "hello", "reads", 1)) == [11]


@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"ensure_ascii": False}, {"separators": (",", ":")}])
def test_json_reads_as_json(saved, style):
    document = {**DOCUMENT, "odd": ["\x7f\x85 \u2028 /", "1", 1e-7, 2**70, None], "<<": {"a": 1}}
    content = codecs.BOM_UTF8 + json.dumps(document, **style).encode()
    assert read_agent_file(saved(content, "agent.json")).document == document


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(
            (text, text)
            for text in ["no", "on", "Y", "2026-01-31", "2026-01-31T10:00:00Z", "1:30", "1_000", "="]
        ),
        *[("'1'", "1"), ("!!str 1", "1"), ("~", None), ("", None), ("True", True), ("0x1F", 31), ("010", 10)],
        *[("60.0", 60), ("1e3", 1000), ("-.5", -0.5), ("+1", 1), (str(2**70 + 1), 2**70 + 1)],
        ("12.123456789012345678", 12.123456789012346),
    ],
)
def test_scalars_follow_yaml_1_2(saved, text, value):
    assert repr(read_agent_file(saved(f"a: {text}\n")).document) == repr({"a": value})


def test_keys_stay_as_they_were_typed(saved):
    assert list(read_agent_file(saved("200: a\ntrue: b\n1.10: c\nnull: d\n")).document) == [
        "200",
        "true",
        "1.10",
        "null",
    ]


def test_anchors_and_merge_keys_give_separate_copies(saved):
    file = read_agent_file(
        saved("a: &a {x: [1], y: 1}\nb: &b {y: 2, z: 2}\nc:\n  z: 3\n  <<: [*a, *b]\nd: *a\n---\n")
    )
    assert file.document["c"] == {"x": [1], "y": 1, "z": 3}
    assert file.document["d"] == file.document["a"]
    assert file.document["d"]["x"] is not file.document["a"]["x"]
    assert lines_of(file, ("c", "z"), ("c", "x"), ("c", "absent", 0), ()) == [4, 1, 3, 1]


def repeated(step):
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {step(', '.join([f'*a{n}'] * 9))}\n" for n in range(20)
    )


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ("a: 1\nb:\n  c: 1\n  c: 2\n", 'agent.yaml:4: duplicate key "c", first on line 3'),
        ('{"a": 1,\n"a": 2}', "agent.yaml:2: duplicate key"),
        ("1: a\n'1': b\n", "agent.yaml:2: duplicate key"),
        ("a: 1\nb:\n\tc: 1\n", "agent.yaml:3: syntax error"),
        ("a: 1\nb: 'open\n", "agent.yaml:3: syntax error"),
        ("a: *nothing\n", "agent.yaml:1: syntax error: found undefined alias"),
        ("a: 1\nb: {{name}}\n", "agent.yaml:2: a key must be text"),
        ("a: 1\nb: .inf\n", "agent.yaml:2: .inf is not a number that JSON can hold"),
        ("a: 123e4567\n", "agent.yaml:1: 123e4567 is not a number that JSON can hold"),
        ("a: !Ref b\n", "agent.yaml:1: the tag !Ref is not supported"),
        ("a: !!python/object/apply:print [1]\n", "agent.yaml:1: the tag !!python/object"),
        ("a: {<<: 1}\n", "agent.yaml:1: << takes a mapping"),
        ("a: 1\n---\nb: 2\n", "agent.yaml:3: starts a second document"),
        ("a: 1\nb: \x1b[31m\n", "agent.yaml:2: holds the control character U+001B"),
        ("a: 1\nb: café\n".encode("cp1252"), "agent.yaml:2: is not valid UTF-8"),
        ("# nothing\n", "agent.yaml: is empty"),
        ("a: &a [*a]\n", "agent.yaml: is nested too deeply, or has an alias inside its own anchor"),
        ("a: &a {<<: *a}\n", "agent.yaml: is nested too deeply"),
        ("[" * 600, "agent.yaml: is nested too deeply"),
        (repeated("[{}]".format), "agent.yaml:2: aliases repeat this so often"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_is_refused_with_its_line(saved, content, start):
    assert refusal(saved(content)).startswith(start)


def test_merging_the_same_mapping_over_and_over_costs_nothing(saved):
    assert read_agent_file(saved(repeated("{{<<: [{}]}}".format))).document["a20"] == {"k": "v"}


def test_an_unquoted_template_gets_advice(saved):
    assert refusal(saved("http: {url: ${var:shop}/a}\n")).endswith("put a value that holds { in quotes")


def test_a_no_break_space_is_named_as_the_cause(saved):
    assert "no-break space" in refusal(saved("agent:\N{NO-BREAK SPACE}a\ntools: {}\n"))


def test_a_comment_in_a_json_file_is_not_taken_for_text(saved):
    path = saved('{"reads": [\n// first\n"a"]}', "agent.json")
    assert refusal(path).startswith("agent.json:2: is not valid JSON at column 1")


def test_a_missing_file_is_named(saved):
    assert refusal("absent.yaml") == "absent.yaml: can't be read: No such file or directory"


def test_findings_print_in_file_order_with_their_lines(saved):
    path = saved(CLEAN.replace("second", "'{id}'") + "  other:\n    htp: {}\n")
    assert refusal(
        path, lambda path: load_checked(path, lambda source: "bad code" if source else None)
    ).splitlines() == [
        "agent.yaml:6: tools.hello.code.source: bad code",
        "agent.yaml:11: tools.hello.reads[1]: {id} is not a parameter; "
        "declare it under `parameters.properties`",
        'agent.yaml:13: tools.other.htp: is not a known field; did you mean "http"?',
    ]


def test_a_checked_file_comes_with_its_warnings(saved):
    file, warnings = load_checked(saved(CLEAN + "  other:\n    lambda: {function: f}\n"))
    assert file.document["agent"] == "support"
    assert any(str(each).startswith("agent.yaml:12: tools.other: counts as a write") for each in warnings)


TEXT = (
    st.text()
    | st.text(" \n\t\r#:-'\"{a\x1b\x85\u2028\ufeff")
    | st.sampled_from(
        ["no", "null", "~", "1", "1e3", ".5", "0x1", "0o7", "<<", ".inf", "2026-01-01", "---\n...\n"]
    )
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9).filter(lambda n: n % 1) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.dictionaries(TEXT, VALUES, max_size=3))
def test_what_is_written_reads_back_exactly_and_holds_no_control_code(value):
    text = dump_yaml(value)
    assert repr(YamlDocument(text).value) == repr(value)
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def with_numbers(sent="1", setting="5"):
    http = f"http: {{url: 'https://api.example', query: {{v: {sent}}}}}"
    return f"agent: a\ntools:\n  get:\n    {http}\n    timeout: {setting}\n"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        *[("1.10", "1.1"), ("007", "7"), ("2.0", "2"), ("+4712345678", "4712345678"), ("0x1F", "31")],
        *[("12e3", "12000"), ("12.123456789012345678", "12.123456789012346")],
    ],
)
def test_a_number_that_would_be_sent_changed_is_refused_until_it_is_quoted(saved, text, read):
    message = f"agent.yaml:4: tools.get.http.query.v: {text} would be read as {read}; put it in quotes"
    with pytest.raises(AgentFileError, match=re.escape(message)):
        load_checked(saved(with_numbers(text)))

    file, _ = load_checked(saved(with_numbers(f"'{text}'")))
    assert file.document["tools"]["get"]["http"]["query"] == {"v": text}


def test_a_setting_may_be_spelt_in_any_way_that_loses_no_digit(saved):
    for text in ("5.0", "1.50", "1e1"):
        load_checked(saved(with_numbers(setting=text)))
    for text in ("010", "1.00000000000000000001"):
        with pytest.raises(AgentFileError, match=r"agent\.yaml:5: .* would be read as"):
            load_checked(saved(with_numbers(setting=text)))


@pytest.mark.parametrize(("name", "dump"), [("agent.yaml", dump_yaml), ("agent.json", json.dumps)])
def test_exported_numbers_pass(saved, name, dump):
    http = {"url": "https://api.example", "query": {"v": [1e-7, -1.5e-9, 0.1, 0, -3, 2**70]}}
    document = {"agent": "a", "tools": {"get": {"http": http}}}
    assert load_checked(saved(dump(document), name))[0].document == document


def test_a_write_that_an_earlier_import_took_for_a_read_is_named_unless_its_owner_says_so(saved):
    def imported(path):
        return {"http": {"url": f"https://api.example{path}"}, "read_only": True, "reuse": {}}

    tools = {name: imported("/a") for name in ("setStatus", "runReport", "getPostUpdate")}
    tools["get_users_id_follow"] = imported("/users/id/follow")
    saved("# Generated by `toolstash import`, which rewrites it.\n" + dump_yaml({"tools": tools}), "api.yaml")

    _, warnings = load_checked(saved("agent: a\ninclude: [api.yaml]\ntools: {runReport: {read_only: true}}"))

    assert [(str(each.path), each.finding.place[1]) for each in warnings] == [
        ("api.yaml", "setStatus"),
        ("api.yaml", "get_users_id_follow"),
    ]
    assert "a hit skips it" in str(warnings[0])
