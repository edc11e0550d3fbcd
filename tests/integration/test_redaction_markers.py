"""Reading a file that holds a secret, and saving it again, can't put the marker in the secret's place."""

import base64
from urllib.parse import quote

import pytest

from tests.support.tools import calling, read, write
from tests.support.upstream import Reply

TOKEN = "made-up-token"
FILE = f"HOST=old\nTOKEN={TOKEN}\n"
ENCODINGS = {
    "text": (str, str),
    "URL": (quote, lambda text: text),
    "base64": (
        lambda text: base64.encodebytes(text.encode()).decode(),
        lambda text: base64.b64decode(text).decode(),
    ),
}


@pytest.fixture
def define(stack, upstream):
    def define(caches=None, **tools):
        tools = {"read": read(upstream), "write": write(upstream), **tools}
        stack.apply(secrets={"token": {}}, caches=caches or {}, tools=tools)
        stack.set_secret("token", TOKEN)

    upstream.on("/read", {"content": FILE})
    return define


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_that_was_read_with_a_marker_is_not_saved(stack, upstream, define, encoding):
    encode, decode = ENCODINGS[encoding]
    define()
    upstream.on("/read", {"content": encode(FILE)})
    changed = decode(stack.call("read")["result"]["content"]).replace("old", "newer")
    response = stack.gateway("POST", "/tools/write/calls", {"arguments": {"id": {"file": encode(changed)}}})

    assert "[redacted:token]" in changed
    assert (response.status, upstream.seen("/write")) == (422, [])
    assert "arguments.id" in response.text
    assert "[redacted:token]" in response.text


def test_a_downloaded_file_is_not_uploaded_with_its_marker(stack, upstream, define):
    define()
    upstream.on("/read", Reply(FILE.encode("utf-16"), headers={"Content-Type": "application/octet-stream"}))
    turn = {"calls": [{"tool": "write", "arguments": {"id": stack.call("read")["result"]}}]}

    assert stack.gateway("POST", "/calls", turn).json["items"][0]["problem"]["status"] == 422
    assert upstream.seen("/write") == []


def test_a_nested_write_is_refused_too(stack, upstream, define):
    source = "return tools.write({id: (await tools.read()).content.replace('old', 'new')})"
    define(edit={"code": {"source": source, "tools": ["read", "write"]}, "timeout": 25})

    assert "[redacted:token]" in stack.call("edit")["error"]["message"]
    assert upstream.seen("/write") == []


def test_a_marker_in_a_caches_value_is_not_written_either(stack, upstream, define):
    save = {"http": {"method": "PUT", "url": f"{upstream.url}/write", "body": "${cache:config}"}}
    define({"config": {"description": "A file"}}, read=read(upstream, reuse={"cache": "config"}), write=save)
    stack.call("read")

    assert stack.call("write")["error"]["code"] == "invalid_arguments"
    assert upstream.seen("/write") == []


def test_a_credential_is_marked_with_its_caches_name(stack, upstream, define):
    login = read(upstream, "/login", reuse={"cache": "session"}, internal=True)
    echo = read(upstream)
    echo["http"]["headers"] = {"Authorization": "${cache:session/access_token}"}
    define({"session": {"description": "A token", "credential": True}}, login=login, read=echo)
    upstream.on("/login", {"access_token": "made-up-session"})
    upstream.on("/read", lambda request: [request.headers["Authorization"]])
    result = stack.call("read")["result"]

    assert result == ["[redacted:session]"]
    assert stack.gateway("POST", "/tools/write/calls", {"arguments": {"id": result}}).status == 422


def test_reads_and_other_peoples_markers_pass(stack, upstream, define):
    define(search=calling("read"))

    assert stack.call("search", {"id": "[redacted:token]"})["status"] == "succeeded"
    for words in ("[redacted]", "[redacted:address]", "[redacted:token_2]", "redacted:token"):
        assert stack.call("write", {"id": words})["status"] == "succeeded"
        assert upstream.requests[-1].json == {"id": words}
