"""What the local front makes of a request, as it arrives over a real socket."""

import base64
import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from toolstash.local.front import to_event, to_response
from toolstash.local.loopback import MAX_BODY_BYTES, LoopbackServer, Response


@pytest.fixture
def connection():
    with (
        LoopbackServer(
            lambda request: Response(200, body=json.dumps(to_event(request, "id")).encode())
        ) as server,
        closing(HTTPConnection(server.url.removeprefix("http://"))) as connection,
    ):
        yield connection


def ask(connection, target="/", body=None, headers=None):
    connection.request("POST", target, body, headers or {})
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_the_path_is_decoded_once_and_the_query_both_ways(connection):
    _, event = ask(connection, "/v1/a%2Fb/%2541+%C3%A9%3Fcut?x=1&x=a+b&y=%26&z=")

    assert event["rawPath"] == event["requestContext"]["http"]["path"] == "/v1/a/b/%41+é"
    assert event["rawQueryString"] == "x=1&x=a+b&y=%26&z="
    assert event["queryStringParameters"] == {"x": "1,a b", "y": "&", "z": ""}


def test_headers_are_lower_cased_and_joined_and_cookies_set_apart(connection):
    connection.putrequest("GET", "/")
    for name, value in [("Toolstash-Person", "One"), ("toolstash-PERSON", "Two "), ("Cookie", "a=1; b=2")]:
        connection.putheader(name, value)
    connection.endheaders()

    event = json.loads(connection.getresponse().read())

    assert event["headers"]["toolstash-person"] == "One,Two"
    assert event["cookies"] == ["a=1", "b=2"]
    assert not {"body", "queryStringParameters", "cookie"} & {*event, *event["headers"]}


@pytest.mark.parametrize(
    ("media_type", "body", "encoded"),
    [
        ("application/json; charset=utf-8", '"é"'.encode(), False),
        ("application/json", b'"\xff"', True),
        ("application/x-www-form-urlencoded", b"a=1", True),
    ],
)
def test_only_text_bodies_arrive_as_text(connection, media_type, body, encoded):
    _, event = ask(connection, body=body, headers={"Content-Type": media_type})

    assert event["isBase64Encoded"] is encoded
    assert (base64.b64decode(event["body"]) if encoded else event["body"].encode()) == body


def test_a_chunked_body_arrives_whole_and_the_connection_goes_on(connection):
    _, event = ask(connection, body=iter([b"[1,", b"2]"]), headers={"Content-Type": "application/json"})
    first_socket = connection.sock

    assert (event["body"], event["headers"]["content-length"]) == ("[1,2]", "5")
    assert ask(connection)[0] == 200
    assert connection.sock is first_socket


def test_a_huge_body_gets_a_refusal_that_the_caller_can_read(connection):
    assert ask(connection, body=b"x" * (2 * MAX_BODY_BYTES))[0] == 413


@pytest.mark.parametrize("length", ["-1", "many", "10"])
def test_a_false_content_length_gets_400(connection, length):
    connection.request("POST", "/", None, {"Content-Length": length})
    if length == "10":
        connection.sock.shutdown(socket.SHUT_WR)

    assert connection.getresponse().status == 400


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1234", 200),
        ("[::1]:80", 200),
        ("page.example", 403),
        ("127.0.0.1.page.example", 403),
        ("localhost.page.example:80", 403),
        ("[", 403),
        ("", 403),
    ],
)
def test_only_a_loopback_host_header_is_answered(connection, host, status):
    assert ask(connection, headers={"Host": host})[0] == status


def test_a_reply_may_be_binary_and_cannot_split_a_header():
    reply = {
        "statusCode": 201,
        "headers": {"A": 1},
        "cookies": ["c=1"],
        "body": "/w==",
        "isBase64Encoded": True,
    }

    assert to_response(reply, "id") == Response(201, [("A", "1"), ("Set-Cookie", "c=1")], b"\xff")
    assert to_response(reply | {"headers": {"A": "1\r\nB: 2"}}, "id").status == 502
