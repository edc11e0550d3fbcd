"""Planted secrets and tokens, echoed by the upstream, show up nowhere."""

import base64
import html
import io
import json
import re
import zlib
from contextlib import suppress
from random import Random
from urllib.parse import quote, quote_plus

import pytest

from tests.support.tools import read, write
from tests.support.upstream import Reply
from toolstash.services import telemetry
from toolstash.services.runtime import current_runtime

# Each holds the word that the search looks for, and characters that every escaping changes.
MARK = "PLANTED"
API_KEY, PASSWORD, UNUSED = 'key/PLANTED+"<1>"', "pass PLANTED&é?>~2", "unused\\PLANTED'3"
REFRESH, NEXT_REFRESH, ACCESS = "refresh/PLANTED=4", "refresh/PLANTED=5", "access/PLANTED+6"
SIGNING_KEY = "signing-PLANTED-7" * 2
PLANTED = [API_KEY, PASSWORD, UNUSED, REFRESH, NEXT_REFRESH, ACCESS, SIGNING_KEY]
# Too much for an item, even compressed.
BULK = Random(0).randbytes(140_000).hex()


@pytest.fixture
def logs(stack, capsys):
    """The logger holds the stdout that it first saw, while metrics are printed."""
    handler, stream = telemetry.logger().registered_handler, io.StringIO()
    before, handler.stream = handler.stream, stream
    yield lambda: stream.getvalue() + "".join(capsys.readouterr())
    handler.stream = before


@pytest.fixture
def agent(stack, upstream):
    upstream.on("/token", {"access_token": ACCESS, "refresh_token": NEXT_REFRESH, "region": "north-east-1"})
    echo = {
        "url": upstream.url + "/echo?key=${secret:api_key}",
        "headers": {"X-Access": "${cache:token/access_token}", "X-Jwt": "${cache:jwt}"},
        "basic": {"username": "user-1", "password": "${secret:password}"},
    }
    form = {"refresh_token": "${secret:refresh}", "assertion": "${cache:assertion}"}
    source = "const got = await tools.echo({}).catch(e => ({...e})); console.log(got); return got"
    definition = {
        "secrets": {name: {} for name in ("api_key", "password", "unused", "refresh", "signing_key")},
        "caches": {
            name: {"description": name, "ttl": 600, "credential": name != "echoed"}
            for name in ("token", "jwt", "assertion", "echoed")
        },
        "jwts": {
            name: {"cache": name, "algorithm": "HS256", "key": "signing_key"} for name in ("jwt", "assertion")
        },
        "tools": {
            "log_in": {
                "http": {"method": "POST", "url": f"{upstream.url}/token", "form": form},
                "reuse": {"cache": "token"},
                "saves": {"refresh": "/refresh_token"},
            },
            "echo": {"http": echo, "reuse": {"cache": "echoed"}},
            "judged": {"http": echo, "fails_when": "@"},
            "slow_write": {"http": echo | {"method": "POST"}, "timeout": 60},
            "outer": {"code": {"source": source, "tools": ["echo"]}},
            "bystander": {"http": {"url": f"{upstream.url}/echo"}},
        },
    }
    stack.apply(**definition)
    values = (API_KEY, PASSWORD, UNUSED, REFRESH, SIGNING_KEY)
    for name, value in zip(definition["secrets"], values, strict=True):
        stack.set_secret(name, value)
    return definition


def signed_tokens(upstream):
    """Every JWT that the upstream has been sent."""
    tokens = [request.form.get("assertion") for request in upstream.seen("/token")]
    return list(filter(None, tokens + [request.headers["X-Jwt"] for request in upstream.requests]))


def everything_known(upstream, request):
    # A spent refresh token is no secret any more.
    secrets = [each for each in PLANTED if each != REFRESH] + signed_tokens(upstream)
    spellings = (str, quote, quote_plus, html.escape, json.dumps, lambda text: json.dumps(json.dumps(text)))
    encoded = [
        encode(f"{lead}{secret}".encode()).decode()
        for secret in secrets
        for lead in ("", "a", "ab")
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
    ]
    texts = [spell(secret) for secret in secrets for spell in spellings]
    return [request.target, str(request.headers["Authorization"]), *texts, *encoded]


def as_file(texts):
    text = " ".join(texts)
    content = text.encode("utf-16") + text.encode() * 2
    return Reply(content, headers={"Content-Type": "application/octet-stream"})


ECHOES = {
    "result": lambda texts: {"error": texts, API_KEY: "as a name"},
    "error": lambda texts: Reply({"seen": texts}, 400),
    "broken JSON": lambda texts: Reply(" ".join(texts).encode()),
    "file, in UTF-16 and UTF-8": as_file,
    "large result": lambda texts: {"seen": texts, "bulk": BULK},
}


def readings(data, depth=3):
    """The bytes, and all that can be had from them by decompressing and by decoding base64."""
    yield data.replace(b"\0", b"")
    for start in (0, 1):
        with suppress(zlib.error):
            yield from readings(zlib.decompress(data[start:]), depth)
    for run in re.findall(rb"[\w+/-]{12,}", data.replace(BULK.encode(), b"")) if depth else ():
        yield from readings(base64.urlsafe_b64decode(run[: len(run) // 4 * 4]), depth - 1)


def stored_bytes(stack, environment):
    for item in stack.raw_items():
        for attribute in item.values():
            yield attribute.get("B") or repr(attribute).encode()
    s3, bucket = current_runtime().store.clients["s3"], environment["TOOLSTASH_BUCKET"]
    for each in s3.list_objects_v2(Bucket=bucket).get("Contents", ()):
        yield s3.get_object(Bucket=bucket, Key=each["Key"])["Body"].read()


@pytest.mark.usefixtures("agent")
@pytest.mark.parametrize("echo", ECHOES)
def test_nothing_planted_is_in_a_reply_the_history_a_log_or_the_store(
    stack, upstream, logs, handler_environment, echo
):
    upstream.on("/echo", lambda request: ECHOES[echo](everything_known(upstream, request)))
    options = {"key": stack.new_key(), "conversation": "one"}

    calls = [
        stack.call(tool, **options) for tool in ("echo", "echo", "judged", "outer", "bystander", "log_in")
    ]
    calls.append(stack.call("slow_write", headers={"Idempotency-Key": "once"}, **options))

    pages = [stack.admin("GET", f"/calls/{call['id']}") for call in calls]
    pages += [stack.admin("GET", path) for path in ("/calls", "/secrets", "/jwts", "/caches/echoed/value")]
    pages += [stack.gateway("GET", path, **options) for path in ("/context", f"/calls/{calls[-1]['id']}")]
    assert {page.status for page in pages} == {200}
    places = {
        "replies": [json.dumps(calls).encode()],
        "pages": [page.text.encode() for page in pages],
        "logs": [logs().encode()],
        "store": list(stored_bytes(stack, handler_environment)),
    }
    texts = {
        name: b"\n".join(text for each in data for text in readings(each)) for name, data in places.items()
    }
    sought = [MARK, *(token.rpartition(".")[2] for token in signed_tokens(upstream))]
    assert [(name, word) for name, text in texts.items() for word in sought if word.encode() in text] == []
    # The search does see what these places hold.
    assert all(b"[redacted:api_key]" in texts[name] for name in ("replies", "pages", "store"))
    assert calls[0]["id"].encode() in texts["logs"]
    request = upstream.seen("/echo")[0]
    assert (request.query["key"], request.headers["X-Access"]) == (API_KEY, ACCESS)


@pytest.mark.usefixtures("agent")
def test_a_fillers_own_error_is_redacted(stack, upstream):
    upstream.on("/token", lambda request: Reply({"refused": request.form}, 400))

    direct, indirect = stack.call("log_in"), stack.call("echo")

    assert json.loads(direct["error"]["body"])["refused"] == {
        "refresh_token": "[redacted:refresh]",
        "assertion": "[redacted:assertion]",
    }
    [child] = stack.admin("GET", f"/calls/{indirect['id']}").json["children"]
    assert child["error"] == direct["error"]


@pytest.mark.usefixtures("agent")
def test_a_token_that_a_401_replaced_is_still_redacted(stack, upstream):
    upstream.on("/token", lambda request: {"access_token": f"access-token-{len(upstream.requests)}"})
    upstream.on(
        "/echo", lambda request: Reply([each.headers["X-Access"] for each in upstream.seen("/e")], 401)
    )

    assert json.loads(stack.call("echo")["error"]["body"]) == ["[redacted:token]"] * 2


@pytest.mark.usefixtures("agent")
def test_the_cut_of_a_long_error_leaves_no_half_of_a_secret(stack, upstream):
    upstream.on("/echo", Reply(("x" * 1985 + API_KEY + "y" * 100).encode(), 400))

    assert stack.call("echo")["error"]["body"] == "x" * 1985 + "[redacted:api_key]"[:15]


def test_select_sees_the_data_as_it_came_and_what_it_gives_is_redacted(stack, upstream, agent):
    agent["tools"]["echo"]["select"] = "[?starts_with(key, 'key/')].key"
    stack.apply(**agent)
    upstream.on("/echo", [{"key": API_KEY}, {"key": "other"}])

    assert stack.call("echo")["result"] == ["[redacted:api_key]"]


@pytest.mark.parametrize("header", ["Authorization", "Cookie", "X-Api-Key"])
def test_whatever_authorizes_a_request_is_redacted_under_any_name(stack, upstream, agent, header):
    upstream.on("/token", {"session": "made-up-session"})
    upstream.on("/echo", lambda request: request.headers[header])
    agent["tools"]["bystander"]["http"]["headers"] = {header: "s=${cache:token/session}"}
    stack.apply(**agent)

    assert stack.call("bystander")["result"] == "s=[redacted:token]"


def test_a_short_secret_is_refused_and_open_ones_and_a_tokens_other_members_stay(stack, upstream, agent):
    agent["secrets"] |= {"pin": {}, "host": {"redact": False}}
    stack.apply(**agent)
    refused = stack.admin("PUT", "/secrets/pin", {"value": "1234567"})
    assert (refused.status, "redact: false" in refused.text) == (422, True)
    stack.set_secret("host", "shop-1.example")
    upstream.on("/echo", ["1234567", "shop-1.example", "north-east-1", ACCESS])

    assert stack.call("echo")["result"] == ["1234567", "shop-1.example", "north-east-1", "[redacted:token]"]


def test_what_describes_a_token_is_ordinary_data(stack, upstream, agent):
    described = {"refresh_token_status": "approved", "token_type": "BearerToken", "scope": "orders:read"}
    upstream.on("/token", {"access_token": ACCESS, "refresh_token": NEXT_REFRESH, **described})
    agent["tools"]["echo"]["select"] = "[?state=='approved']"
    stack.apply(**agent)
    upstream.on("/echo", [{"state": "approved", **described}, {"state": "open"}])

    assert stack.call("echo")["result"] == [{"state": "approved", **described}]


@pytest.mark.parametrize("member", ["jwt", "ticket"])
@pytest.mark.parametrize("place", ["query", "body", "header", "argument"])
def test_whatever_a_call_sent_of_a_credential_is_redacted(stack, upstream, agent, place, member):
    upstream.on("/token", {member: "sent-PLANTED-part"})
    upstream.on("/echo", lambda seen: f"{seen.target} {seen.body} {seen.headers['X-Session-Id']}")
    part, http = f"${{cache:token/{member}}}", {"method": "POST", "url": f"{upstream.url}/echo"}
    agent["tools"] = {"log_in": agent["tools"]["log_in"] | {"saves": {}}} | {
        "send": {
            "query": {"http": http | {"url": f"{upstream.url}/echo?s={part}"}},
            "body": {"http": http | {"body": {"s": part}}},
            "header": {"http": http | {"headers": {"X-Session-Id": part}}},
            "argument": {
                "http": http,
                "accepts_caches": ["token"],
                "parameters": {"type": "object", "properties": {"s": {"type": "string"}}},
            },
        }[place]
    }
    cache_id = stack.apply(**agent)["caches"]["token"]["id"]

    result = stack.call("send", {"s": f"{cache_id}/{member}"} if place == "argument" else {})["result"]

    assert "[redacted:token]" in result
    assert MARK not in result


def test_the_previous_jwt_is_redacted_while_it_is_valid(stack, upstream, agent):
    stack.call("echo")
    previous = upstream.seen("/echo")[0].headers["X-Jwt"]
    stack.advance(500)
    stack.rotate()
    upstream.on("/echo", previous)

    assert stack.call("echo", refresh=True)["result"] == "[redacted:jwt]"
    assert upstream.seen("/echo")[1].headers["X-Jwt"] != previous
    assert stack.call("bystander")["result"] == "[redacted:jwt]"


@pytest.mark.parametrize(
    "reply",
    [
        base64.encodebytes(b"x" * 50 + API_KEY.encode() + b"y" * 50).decode(),
        base64.b64encode(f"a=1&key={quote_plus(API_KEY)}".encode()).decode(),
        Reply(f"<a>{html.escape(API_KEY)}</a>".encode("utf-16"), headers={"Content-Type": "application/xml"}),
    ],
    ids=["wrapped base64", "base64 of a query", "UTF-16 XML"],
)
def test_a_secret_is_found_in_more_encodings(stack, upstream, agent, reply):
    upstream.on("/echo", reply)

    assert "[redacted:api_key]" in stack.call("bystander")["result"]


@pytest.mark.parametrize("tool", ["read", "write"])
def test_a_result_that_could_not_be_redacted_reaches_nobody(stack, upstream, tool):
    stack.apply(secrets={"unused": {}}, tools={"read": read(upstream), "write": write(upstream)})
    stack.set_secret("unused", UNUSED)
    stack.restart()
    upstream.on("/", {"echo": UNUSED})

    with stack.failing(lambda request: request.service == "kms"):
        call = stack.call(tool, conversation="chat-1")

    if tool == "write":
        assert (call["status"], call["result"], call["withheld"]) == ("succeeded", None, True)
    else:
        assert call["error"]["code"] == "store_unavailable"
    seen = [call, stack.admin("GET", f"/calls/{call['id']}").text, stack.call("read")]
    assert MARK not in str([*seen, stack.gateway("GET", "/context", conversation="chat-1").text])


@pytest.mark.parametrize("kind", ["string", "integer"], ids=["fits", "misfits"])
def test_a_hidden_value_stays_hidden_in_a_nested_calls_arguments(stack, upstream, kind):
    upstream.on("/card", "PLANTED-card-number")
    pay = {"source": "await tools.charge({id: args.card}); return 'charged'", "tools": ["charge"]}
    applied = stack.apply(
        caches={"card": {"description": "A card"}},
        tools={
            "get_card": {
                "http": {"url": f"{upstream.url}/card"},
                "reuse": {"cache": "card"},
                "hide_output": True,
            },
            "charge": write(upstream, parameters={"type": "object", "properties": {"id": {"type": kind}}}),
            "pay": {"code": pay, "accepts_caches": ["card"], "parameters": {"type": "object"}},
        },
    )
    call = stack.call("pay", {"card": applied["caches"]["card"]["id"]})

    assert call["status"] == ("succeeded" if kind == "string" else "failed")
    assert MARK not in str(call) + stack.admin("GET", f"/calls/{call['id']}").text


def test_a_code_fillers_intermediate_token_is_in_no_history(stack, upstream):
    upstream.on("/first", {"ticket": "PLANTED-ticket"})
    upstream.on("/second", {"access_token": "PLANTED-access"})
    source = "const {ticket} = await tools.first({}); return tools.second({id: ticket})"
    stack.apply(
        caches={"token": {"description": "A token", "credential": True}},
        tools={
            "first": read(upstream, "/first"),
            "second": read(upstream, "/second"),
            "log_in": {"code": {"source": source, "tools": ["first", "second"]}, "reuse": {"cache": "token"}},
        },
    )
    call = stack.call("log_in")

    assert upstream.seen("/second")[0].json == {"id": "PLANTED-ticket"}
    assert MARK not in str(call) + stack.admin("GET", f"/calls/{call['id']}").text


def test_a_replaced_secret_is_redacted_for_a_day(stack, upstream):
    values = ["first-value-1", "second-value-2", "third-value-3"]
    upstream.on("/keys", values)
    stack.apply(secrets={"rotated": {}}, tools={"keys": {"http": {"url": upstream.url + "/keys"}}})
    for value in values:
        stack.set_secret("rotated", value)

    assert stack.call("keys")["result"] == ["[redacted:rotated]"] * 3
    assert values[0] not in repr(stack.raw_items())
    stack.advance(24 * 3600)
    assert stack.call("keys")["result"] == [*values[:2], "[redacted:rotated]"]
