"""The agent files of docs/recipes.md, against loopback servers that verify what they get."""

import base64
import json
import re
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex

import pytest
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from tests.support.stack import together
from tests.support.upstream import Reply, Upstream
from toolstash.definitions.yamltext import YamlDocument

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
KEY = RSAKey.generate_key(2048)
PEM = KEY.as_pem(private=True).decode()
CLIENT_SECRET = "made-up-client-secret"
REFUSED = Reply({"error": "invalid_grant"}, 401)


@pytest.fixture
def apply_recipe(stack, upstream):
    def apply(name):
        blocks = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)
        [text] = [block for block in blocks if block.startswith(f"agent: {name}\n")]
        definition = YamlDocument(re.sub(r"https://[\w.-]+", upstream.url, text)).value
        stack.apply(**definition | {"agent": stack.agent})

    return apply


class Issuer:
    """Hands out tokens, and knows whose each is for as long as it lasts."""

    def __init__(self):
        self.live = {}

    def issue(self, owner, seconds):
        token = f"token-{token_hex(12)}"
        self.live[token] = owner, time.time() + seconds
        return token

    def serve(self, request):
        owner, expires = self.live.get(bearer(request), (None, 0))
        return {"owner": owner} if time.time() < expires else REFUSED


def bearer(request):
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def verified(token, longest_life, **expected):
    """The claims, or None. This server's clock is its caller's."""
    try:
        claims = jwt.decode(token, RSAKey.import_key(KEY.as_pem(private=False)), ["RS256"]).claims
    except (JoseError, ValueError):
        return None
    is_current = claims["iat"] <= time.time() < claims["exp"] <= time.time() + longest_life
    return claims if is_current and expected.items() <= claims.items() else None


def is_our_client(request):
    pair = base64.b64encode(f"example-client:{CLIENT_SECRET}".encode()).decode()
    return request.headers["Authorization"] == f"Basic {pair}"


@pytest.fixture
def issuer():
    return Issuer()


@pytest.fixture
def github(stack, upstream, issuer, apply_recipe):
    def exchange(request):
        claims = verified(bearer(request), 600, iss="Iv1.example")
        if not claims or claims["iat"] > time.time() - 60:
            return REFUSED
        expires_at = datetime.fromtimestamp(time.time() + 900, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return Reply({"token": issuer.issue(request.path.split("/")[3], 900), "expires_at": expires_at}, 201)

    upstream.on("/app/installations/", exchange)
    upstream.on("/installation/repositories", issuer.serve)
    apply_recipe("github")
    stack.set_secret("app_key", PEM)
    stack.set_secret("installation_id", "10000001", account="account-1")
    stack.set_secret("installation_id", "10000002", account="account-2")


@pytest.mark.usefixtures("github")
def test_github_app_gets_one_installation_token_for_each_account(stack, upstream):
    key = stack.new_key(account="*", person="*")

    owners = [
        stack.call("list_repositories", key=key, account=account, person=person, refresh=True)["result"]
        for person in ("user-1", "user-2")
        for account in ("account-1", "account-2")
    ]

    assert owners == [{"owner": "10000001"}, {"owner": "10000002"}] * 2
    first, second = upstream.seen("/app/")
    assert bearer(first) == bearer(second)


@pytest.mark.usefixtures("github")
def test_github_app_renews_both_tokens_before_they_expire(stack, upstream):
    for _ in range(5):
        assert stack.call("list_repositories", account="account-1")["result"] == {"owner": "10000001"}
        stack.advance(500)

    assert (len(upstream.seen("/app/")), len(upstream.seen("/installation/"))) == (3, 5)


def test_jwt_bearer_grant_calls_the_host_in_the_reply_and_logs_in_again_after_a_401(
    stack, upstream, issuer, apply_recipe
):
    def exchange(request):
        claims = verified(request.form["assertion"], 180, iss="example-consumer-key", aud=upstream.url)
        if not claims or request.form["grant_type"] != "urn:ietf:params:oauth:grant-type:jwt-bearer":
            return REFUSED
        return {"access_token": issuer.issue(claims["sub"], 900), "instance_url": instance.url}

    with Upstream() as instance:
        upstream.on("/services/oauth2/token", exchange)
        instance.on("/services/data/v60.0/sobjects/Case/7", issuer.serve)
        apply_recipe("crm")
        stack.set_secret("signing_key", PEM)
        stack.set_secret("username", "user-1@crm.example", account="account-1")

        for wait, logins in ((0, 1), (600, 1), (600, 2)):
            stack.advance(wait)
            call = stack.call("get_case", {"id": "7"}, account="account-1")
            assert (call["result"], len(upstream.requests)) == ({"owner": "user-1@crm.example"}, logins)

    assert len(instance.requests) == 4


def test_client_credentials_fetch_one_token_for_everyone(stack, upstream, issuer, apply_recipe):
    def exchange(request):
        if not is_our_client(request) or request.form["grant_type"] != "client_credentials":
            return REFUSED
        return {"access_token": issuer.issue("client", 300), "token_type": "Bearer", "expires_in": 300}

    upstream.on("/oauth/token", exchange)
    upstream.on("/parcels/", issuer.serve)
    apply_recipe("shipping")
    stack.set_secret("client_secret", CLIENT_SECRET)

    for lifetime in (1, 2):
        calls = together(5, lambda n: stack.call("track_parcel", {"number": "P1"}, account=f"account-{n}"))
        assert [call["result"] for call in calls] == [{"owner": "client"}] * 5
        assert (len(upstream.seen("/oauth")), len(upstream.seen("/parcels"))) == (lifetime, 5 * lifetime)
        stack.advance(300)


def test_a_single_use_refresh_token_is_never_lost_or_replayed(stack, upstream, issuer, apply_recipe):
    chain, lock = ["first-refresh-token"], threading.Lock()

    def exchange(request):
        with lock:
            if not is_our_client(request) or request.form["refresh_token"] != chain[-1]:
                return REFUSED
            chain.append(f"refresh-{token_hex(12)}")
            return {"access_token": issuer.issue("a", 300), "refresh_token": chain[-1], "expires_in": "300"}

    upstream.on("/oauth/token", exchange)
    upstream.on("/invoices", issuer.serve)
    apply_recipe("books")
    stack.set_secret("client_secret", CLIENT_SECRET)
    callback = stack.new_key(account="*", person="*", can=["secrets"])
    connected = stack.admin(
        "PUT", "/secrets/refresh_token", {"value": chain[0], "account": "a"}, key=callback
    )
    assert connected.status == 204

    for end_the_token in (lambda: None, lambda: stack.advance(300), issuer.live.clear):
        end_the_token()
        calls = together(10, lambda n: stack.call("list_invoices", account="a", person=f"user-{n}"))
        assert [call["result"] for call in calls] == [{"owner": "a"}] * 10

    assert len(chain) == 4
    assert [request.form["refresh_token"] for request in upstream.seen("/oauth")] == chain[:-1]


def test_a_hidden_lookup_feeds_the_next_tool_of_its_own_conversation(stack, upstream, apply_recipe):
    ids = {"user-1@mail.example": "cus_8401", "user-2@mail.example": "cus_9502"}
    orders = {"cus_8401": ["kettle"], "cus_9502": ["lamp"]}

    def guarded(answer):
        return lambda request: answer(request.query) if bearer(request) == "made-up-api-key" else REFUSED

    def customers(query):
        return {"customers": [{"id": ids[query["email"]]}] if query["email"] in ids else []}

    upstream.on("/customers", guarded(customers))
    upstream.on("/orders", guarded(lambda query: orders[query["customer"]]))
    apply_recipe("shop")
    stack.set_secret("api_key", "made-up-api-key")
    key, replies = stack.new_key(), []

    def call(conversation, tool, **arguments):
        replies.append(stack.call(tool, arguments, key=key, conversation=conversation))
        return replies[-1]

    call("one", "find_customer", email="user-1@mail.example")
    call("two", "find_customer", email="user-2@mail.example")
    assert [call(each, "list_orders")["result"] for each in ("one", "two") * 2] == [["kettle"], ["lamp"]] * 2
    assert call("one", "find_customer", email="nobody@mail.example")["status"] == "failed"
    assert call("one", "list_orders")["error"]["code"] == "cache_empty"
    assert call("two", "list_orders")["result"] == ["lamp"]
    assert "cus_" not in json.dumps(replies)
