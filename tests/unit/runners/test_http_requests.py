"""What APIs want: queries, cookies, forms, multipart, text, XML and GraphQL, as a server reads them."""

import base64
import json
from io import BytesIO
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import pytest
from werkzeug.formparser import FormDataParser
from werkzeug.http import parse_options_header

from tests.unit.runners.jobs import job_for
from toolstash.definitions.checks import check, warnings
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.request import build_request

URL = "https://api.example/a"
AWKWARD = "a & <b> \"c\" 'd' ]]> \\ é 東京\r\n"


def request(arguments=None, *, optional=(), references=None, **http):
    job = job_for(
        {"http": {"method": "POST", "url": URL, **http}}, arguments, optional=optional, references=references
    )
    return build_request(job.tool.http, job)


def typed(content_type):
    return {"Content-Type": content_type}


def multipart(sent):
    media_type, options = parse_options_header(sent.headers["Content-Type"])
    _, fields, files = FormDataParser(silent=False).parse(
        BytesIO(sent.body), media_type, len(sent.body), options
    )
    found = [(name, file.filename, file.content_type, file.read()) for name, file in files.items(multi=True)]
    return list(fields.items(multi=True)), found


def test_a_query_has_wire_names_repeats_arrays_and_leaves_out_what_is_absent():
    query = {
        "labels[]": "{ids}",
        "$top": "{top}",
        "gone": "{gone}",
        "none": "{none}",
        "filter": "{by}",
        "v": 2,
    }
    arguments = {"ids": [1, 2], "top": "a&b", "none": None, "by": {"x": True}, "other": 3}
    sent = request(arguments, optional=["gone"], method="GET", url=URL + "?v=1&k=a,b", query=query)
    assert (
        sent.url == URL + "?k=a,b&labels%5B%5D=1&labels%5B%5D=2&%24top=a%26b&filter%5Bx%5D=true&v=2&other=3"
    )


def test_what_the_query_and_cookies_use_stays_out_of_the_body():
    cookies = {"session": "{cookie}", "gone": "{gone}"}
    arguments = {"q": 1, "cookie": "a; admin=1", "note": "n"}
    sent = request(
        arguments, optional=["gone"], query={"q": "{q}"}, cookies=cookies, headers={"cookie": "k=1"}
    )
    assert (sent.url, sent.body) == (URL + "?q=1", b'{"note":"n"}')
    assert sent.headers["Cookie"] == "k=1; session=a%3B%20admin=1"


@pytest.mark.parametrize(
    ("style", "value", "expected"),
    [
        (None, ["a", "b"], [("x", "a"), ("x", "b")]),
        (None, {"r": 1}, [("x[r]", "1")]),
        ("repeat", ["a", "b"], [("x", "a"), ("x", "b")]),
        ("repeat", {"r": 1, "g": [2, 3]}, [("r", "1"), ("g", "2"), ("g", "3")]),
        ("comma", [1, True], [("x", "1,true")]),
        ("comma", {"r": 1, "g": 2}, [("x", "r,1,g,2")]),
        ("pipe", ["a", "b"], [("x", "a|b")]),
        ("brackets", ["a", "b"], [("x[0]", "a"), ("x[1]", "b")]),
        ("json", {"r": [1]}, [("x", '{"r":[1]}')]),
    ],
)
def test_a_style_is_the_same_in_a_query_and_a_form(style, value, expected):
    sent = request({"v": value}, query={"x": "{v}"}, form={"x": "{v}"}, styles={"v": style} if style else {})
    assert parse_qsl(sent.url.partition("?")[2]) == parse_qsl(sent.body.decode()) == expected


@pytest.mark.parametrize("field", ["query", "form", "multipart", "cookies"])
@pytest.mark.parametrize("name", ["shop", "gone"])
def test_a_caller_cannot_name_a_field_that_the_tool_sets(field, name):
    fields = {"shop": "1", "gone": "{gone}", "filter": "{by}"}
    with pytest.raises(CallFailed, match="The tool sets the field"):
        request({"by": {name: 2}}, optional=["gone"], styles={"by": "repeat"}, **{field: fields})


def test_multipart_has_a_boundary_fields_and_files():
    fields = {
        "tag": "{tags}",
        "meta": {"n": "{n}"},
        "image": {"name": "{name}", "media_type": "image/png", "base64": "{data}"},
        "notes": {"name": "notes.txt", "text": "é"},
        "copy": "{earlier}",
        "gone": {"name": "gone.txt", "base64": "{gone}"},
    }
    earlier = {"file": {"media_type": "text/csv", "name": None, "base64": "YSxi"}}
    arguments = {"tags": ["a", "é"], "n": 1, "name": 'a"\r\nX: é.png', "data": "_-8\n", "earlier": earlier}
    sent = request(arguments, optional=["gone"], multipart=fields)
    values, files = multipart(sent)

    assert values == [("tag", "a"), ("tag", "é"), ("meta", '{"n":1}')]
    assert files[0][2:] == ("image/png", b"\xff\xef")
    assert files[1:] == [
        ("notes", "notes.txt", "text/plain; charset=utf-8", "é".encode()),
        ("copy", "copy", "text/csv", b"a,b"),
    ]
    assert b"\r\nX:" not in sent.body


@pytest.mark.parametrize(
    "http", [{"multipart": {"a": "{a}"}}, {"form": {"a": "{a}"}}, {"body": {"a": "{a}"}}, {}]
)
def test_a_multipart_content_type_always_gets_its_boundary(http):
    sent = request({"a": "1"}, headers={"content-type": "multipart/form-data; boundary=old"}, **http)
    assert multipart(sent) == ([("a", "1")], [])


def test_binary_sends_the_bytes():
    sent = request({"data": base64.b64encode(b"\0\xff").decode()}, binary="{data}")
    assert (sent.body, sent.headers["Content-Type"]) == (b"\0\xff", "application/octet-stream")


@pytest.mark.parametrize(
    ("value", "http", "cause"),
    [
        ("not base64!", {"binary": "{v}"}, "base64"),
        (5, {"multipart": {"f": {"base64": "{v}"}}}, "base64"),
        ("a\r\nX: 1", {"multipart": {"f": {"base64": "", "media_type": "{v}"}}}, "line break"),
        ([1], {"form": "{v}"}, "must be an object"),
        ("\0", {"text": "<a>{v}</a>"}, "control code"),
        ("東", {"text": "a {v}", "headers": typed("text/plain; charset=latin-1")}, "charset"),
    ],
)
def test_what_cannot_be_sent_is_refused_with_its_cause(value, http, cause):
    with pytest.raises(CallFailed, match=cause):
        request({"v": value}, **http)


@pytest.mark.parametrize("field", ["text", "body"])
@pytest.mark.parametrize("declaration", ["", '<?xml version="1.0" encoding="ISO-8859-1"?>'])
def test_values_in_xml_stay_values(field, declaration):
    text = declaration + "<a k='${secret:k}'><b>{v}</b><c><![CDATA[<{v}>]]></c><d>{v}{gone}</d></a>"
    sent = request(
        {"v": AWKWARD},
        optional=["gone"],
        references={"secret:k": "p&'"},
        headers=typed("text/xml"),
        **{field: text},
    )
    root = ElementTree.fromstring(sent.body)
    assert [root.get("k"), *(child.text for child in root)] == ["p&'", AWKWARD, f"<{AWKWARD}>", AWKWARD]
    assert sent.headers["Content-Type"] == "text/xml"


@pytest.mark.parametrize(
    ("text", "headers", "body", "content_type"),
    [
        ("say {v}", {}, "say <é&>", "text/plain; charset=utf-8"),
        ("<a>{v}</a>", {}, "<a>&lt;é&amp;&gt;</a>", "application/xml; charset=utf-8"),
        ("{v}", typed("text/xml"), "<é&>", "text/xml"),
        ("a={v}", typed("application/x-www-form-urlencoded"), "a=%3C%C3%A9%26%3E", None),
    ],
)
def test_text_is_sent_as_it_is(text, headers, body, content_type):
    sent = request({"v": "<é&>"}, text=text, headers=headers)
    assert (sent.body.decode(), sent.headers["Content-Type"]) == (
        body,
        content_type or headers["Content-Type"],
    )


def test_values_in_json_text_stay_values():
    sent = request({"v": AWKWARD}, text='{"a": "\\"{v}", "b": {v}}\n', headers=typed("application/x-ndjson"))
    assert json.loads(sent.body) == {"a": '"' + AWKWARD, "b": AWKWARD}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("{shop(id:$id){id}}", None),
        ("query Shop($id: ID = 1) { shop(id: $id) {id} owner @skip(if: $x) {id} }\n", None),
        ("# Note\nmutation{add(id:$id){... on Shop{id}}}", None),
        ("{...F} fragment F on Query {id}", None),
        ("{ shop(id: {id}) {id} }", "{ shop(id: 7) {id} }"),
        ("{ shop(by: {id: {id}}) { name, {id} } }", "{ shop(by: {id: 7}) { name, 7 } }"),
        ("{ shop{id}: shop { name } }", "{ shop7: shop { name } }"),
        ('{ shop(name: ") {name}") {id} }', '{ shop(name: ") a\\"b") {id} }'),
        ("{ shop(name: {name}) {id} }", '{ shop(name: "a\\"b") {id} }'),
        ("query for {id} and {id}", "query for 7 and 7"),
        ("{id} or {id}", "7 or 7"),
    ],
)
def test_graphqls_own_braces_are_left_alone(query, expected):
    sent = request({"id": 7, "name": 'a"b'}, body={"query": query, "variables": {"id": "{id}"}})
    assert json.loads(sent.body) == {"query": expected or query, "variables": {"id": 7}}


@pytest.mark.parametrize(
    ("http", "said"),
    [
        ({"body": {"query": "{shop(id:$id){id}}", "variables": {"id": "{id}"}}}, None),
        ({"body": {"query": '{shop(id:"{id}"){id}}'}}, None),
        ({"body": {"query": "{shop(id:$id){id}}"}}, "the argument id goes nowhere"),
        ({"body": {"query": "{shop{ {id} }}"}}, "lets a caller rewrite"),
        ({"text": '{"query": "{shop(id:1){id}}"}'}, "if the braces are GraphQL's"),
        ({"query": {"id": "{idd}"}}, "did you mean the argument {id}"),
    ],
)
def test_doubtful_braces_get_a_warning(http, said):
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}}
    tool = {"parameters": parameters, "read_only": True, "http": {"method": "POST", "url": URL, **http}}
    found = warnings(check({"agent": "a", "tools": {"tool": tool}}))
    assert [said in each.message for each in found] == ([True] if said else [])
