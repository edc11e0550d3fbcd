"""JWTs from the secret to the upstream, verified with a library that didn't sign them."""

import base64
import json
import time
from datetime import datetime
from typing import get_args

import pytest
from joserfc import jwk, jwt

from toolstash.definitions.models import Algorithm

pytestmark = pytest.mark.filterwarnings("ignore::joserfc.errors.SecurityWarning")

SHARED = "made-up-shared-secret-?>~" * 3
HMAC, RSA = jwk.OctKey.import_key(SHARED), jwk.RSAKey.generate_key(2048)
KEYS = {
    **dict.fromkeys(("HS256", "HS384", "HS512"), HMAC),
    **dict.fromkeys(("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), RSA),
    "ES256": jwk.ECKey.generate_key("P-256"),
    "ES384": jwk.ECKey.generate_key("P-384"),
    "EdDSA": jwk.OKPKey.generate_key("Ed25519"),
}


def spellings(algorithm):
    """Each key type that fits the algorithm, with the key as a person would paste it."""
    if algorithm.startswith("HS"):
        data = SHARED.encode()
        return [
            (None, SHARED),
            ("secret", SHARED),
            ("base64", base64.b64encode(data).decode()),
            ("base64url", base64.urlsafe_b64encode(data).decode()),
            ("hex", data.hex()),
        ]
    pem = KEYS[algorithm].as_pem(private=True).decode()
    der = base64.b64encode(KEYS[algorithm].as_der(private=True)).decode()
    return [(None, pem.replace("\n", "\r\n")), ("pem", pem.replace("\n", "\\n")), ("der", der)]


def agent(upstream, ttl=600, per="environment", **settings):
    return {
        "environments": {"production": {"issuer": "shop"}},
        "secrets": {"key": {"per": per}},
        "caches": {"token": {"description": "A token", "ttl": ttl}},
        "jwts": {"shop": {"cache": "token", "algorithm": "HS256", "key": "key", **settings}},
        "tools": {
            "send": sending(upstream, "token"),
            "reused": sending(upstream, "token") | {"reuse": {"ttl": 86_400}},
        },
    }


def sending(upstream, cache):
    return {
        "http": {"url": f"{upstream.url}/api", "headers": {"Authorization": f"Bearer ${{cache:{cache}}}"}},
        "read_only": True,
    }


def received(upstream, algorithm="HS256"):
    text = upstream.seen("/api")[-1].headers["Authorization"].removeprefix("Bearer ")
    return jwt.decode(text, KEYS[algorithm], [algorithm])


def stored(stack, query=""):
    return stack.admin("GET", f"/caches/token/value{query}").json["value"]


def renewals(stack):
    return {item["name"]: item["renewals"] for item in stack.admin("GET", "/jwts").json["items"]}


@pytest.mark.parametrize("algorithm", get_args(Algorithm))
def test_every_algorithm_signs_with_every_key_type_that_fits(stack, upstream, algorithm):
    for key_type, key in spellings(algorithm):
        stack.apply(**agent(upstream, algorithm=algorithm, key_type=key_type, claims={"iss": key_type}))
        stack.set_secret("key", key)

        assert stack.call("send")["status"] == "succeeded"
        assert received(upstream, algorithm).claims["iss"] == key_type


def test_claims_are_any_json_with_references_and_gain_iat_exp_and_jti(stack, upstream):
    claims = {"iss": 12345, "aud": ["${var:issuer}", None], "act": {"sub": "of ${scope:account}"}}
    stack.apply(**agent(upstream, claims=claims, headers={"kid": "${var:issuer}-1"}, backdate=60))
    stack.set_secret("key", SHARED)
    before = int(time.time())

    stack.call("send", account="account-1")

    token = received(upstream)
    issued_at, token_id = token.claims["iat"], token.claims["jti"]
    assert token.header == {"typ": "JWT", "kid": "shop-1", "alg": "HS256"}
    assert before <= issued_at + 60 <= time.time()
    expanded = {"iss": 12345, "aud": ["shop", None], "act": {"sub": "of account-1"}}
    assert token.claims == expanded | {"iat": issued_at, "exp": issued_at + 600, "jti": token_id}
    stack.admin("POST", "/caches/token/clear")
    stack.call("send", account="account-1")
    assert received(upstream).claims["jti"] != token_id


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("made-up-text", "not PEM"),
        (RSA.as_pem(private=False).decode(), "public key"),
        (KEYS["ES256"].as_pem(private=True).decode(), "needs an RSA key"),
    ],
    ids=["text", "public", "elliptic"],
)
def test_a_key_that_does_not_fit_is_refused_and_the_old_one_stays(stack, upstream, key, cause):
    stack.apply(**agent(upstream, algorithm="RS256"))
    stack.set_secret("key", RSA.as_pem(private=True).decode())

    refused = stack.admin("PUT", "/secrets/key", {"value": key})

    assert (refused.status, cause in refused.text) == (422, True)
    stack.call("send")
    assert received(upstream, "RS256").claims["jti"]


def test_a_missing_key_and_one_that_no_longer_fits_each_fail_plainly_and_send_nothing(stack, upstream):
    stack.apply(**agent(upstream))
    assert stack.call("send")["error"]["code"] == "secret_missing"
    stack.set_secret("key", SHARED)
    stack.rotate()
    stack.apply(**agent(upstream, algorithm="ES256"), keep_results=True)

    error = stack.call("send")["error"]

    assert (error["code"], upstream.requests) == ("bad_key", [])
    assert error["message"].startswith("The secret `key` can't sign ES256: the key is not PEM")


def test_a_new_key_claim_or_ttl_is_in_the_next_token(stack, upstream):
    stack.apply(**agent(upstream))
    stack.set_secret("key", "the-key-before-" * 3)
    stack.call("reused")

    stack.set_secret("key", SHARED)
    assert stack.call("reused")["cache"]["reason"] == "edited"
    assert "iss" not in received(upstream).claims
    for ttl in (600, 900, 60):
        stack.apply(**agent(upstream, ttl, claims={"iss": "new"}))
        stack.call("send")
        claims = received(upstream).claims
        assert (claims["iss"], claims["exp"] - claims["iat"]) == ("new", ttl)


@pytest.mark.parametrize("runs_a_minute", [1, 0, 2], ids=["running", "stopped", "doubled"])
@pytest.mark.parametrize(("ttl", "backdate"), [(30, 0), (240, 30)])
def test_no_token_is_sent_in_its_last_fifth_and_renewal_costs_no_hit(
    stack, upstream, runs_a_minute, ttl, backdate
):
    stack.apply(**agent(upstream, ttl, backdate=backdate))
    stack.set_secret("key", SHARED)
    stack.call("reused")
    step, token_ids, signed_by_calls = ttl * 0.21, set(), 0
    next_run = time.time()

    for _ in range(15):
        if time.time() >= next_run:
            next_run += 60
            for _ in range(runs_a_minute):
                stack.rotate()
        before = time.time()
        with stack.counting() as requests:
            stack.call("send")
        claims = received(upstream).claims
        assert claims["exp"] - before >= ttl / 5
        token_ids.add(claims["jti"])
        signed_by_calls += any(each.operation == "PutItem" and each.touches("value#") for each in requests)
        stack.advance(step)

    assert 4 <= len(token_ids) <= 8
    assert (signed_by_calls == 0) == (runs_a_minute > 0 and ttl > 60)
    assert stack.call("reused")["cache"]["status"] == "hit"


def test_the_rule_renews_each_environments_token_when_missing_or_past_half_its_life(stack, upstream):
    definition = agent(upstream, claims={"iss": "${var:issuer}"})
    definition["environments"]["staging"] = {"issuer": "test-shop"}
    stack.apply(**definition)
    for environment in definition["environments"]:
        stack.set_secret("key", SHARED, environment=environment)
    tokens = []

    with stack.counting() as requests:
        for wait in (0, 280, 20):
            stack.advance(wait)
            stack.rotate()
            tokens.append(stored(stack))

    assert tokens[0] == tokens[1] != tokens[2]
    assert jwt.decode(stored(stack, "?environment=staging"), HMAC).claims["iss"] == "test-shop"
    assert "Scan" not in {request.operation for request in requests}
    assert upstream.requests == []
    production, _ = renewals(stack)["shop"]
    moments = [datetime.fromisoformat(production[each]) for each in ("next_renewal_at", "expires_at")]
    issued_at = jwt.decode(tokens[2], HMAC).claims["iat"]
    assert [moment.timestamp() - issued_at for moment in moments] == [300, 600]


def test_one_bad_key_raises_the_alarm_and_does_not_stop_the_rest(stack, upstream, capsys):
    definition = agent(upstream)
    definition["secrets"]["other_key"] = {}
    stack.apply(**definition)
    stack.set_secret("key", SHARED)
    stack.set_secret("other_key", "made-up-text")
    definition["caches"]["other"] = {"description": "Another token", "ttl": 600}
    bad = {"cache": "other", "algorithm": "RS256", "key": "other_key"}
    stack.apply(**definition | {"jwts": {"bad": bad, **definition["jwts"]}})

    stack.rotate()

    assert jwt.decode(stored(stack), HMAC).claims["jti"]
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["RotationFailures"] for line in lines if "RotationFailures" in line] == [[1]]
    assert "not PEM" in renewals(stack)["bad"][0]["error"]
    stack.set_secret("other_key", RSA.as_pem(private=True).decode())
    stack.rotate()
    assert [each[0]["error"] for each in renewals(stack).values()] == [None, None]


@pytest.mark.parametrize("settings", [{"per": "account"}, {"claims": {"sub": "${scope:account}"}}])
def test_a_token_that_varies_by_account_is_signed_on_first_use(stack, upstream, settings):
    stack.apply(**agent(upstream, **settings))
    for account in ("account-1", "account-2", "default"):
        stack.set_secret("key", SHARED, **({"account": account} if "per" in settings else {}))
    stack.rotate()
    assert (stored(stack), renewals(stack)["shop"][0]["on_first_use"]) == (None, True)
    token_ids = []

    for account, person in (("account-1", "user-1"), ("account-1", "user-2"), ("account-2", "user-1")):
        stack.call("send", account=account, person=person)
        token_ids.append(received(upstream).claims["jti"])

    assert token_ids[0] == token_ids[1] != token_ids[2]


def test_a_token_that_can_not_be_stored_is_sent_all_the_same(stack, upstream):
    stack.apply(**agent(upstream))
    stack.set_secret("key", SHARED)

    with stack.failing(lambda request: request.operation == "GenerateDataKey"):
        assert stack.call("send")["status"] == "succeeded"

    assert received(upstream).claims["exp"] > time.time()


def with_subject_from_a_cache(upstream, **cache):
    definition = agent(upstream, claims={"sub": "${cache:subject}"})
    definition["caches"]["subject"] = {"description": "Whom the token is for", "ttl": 300, **cache}
    definition["tools"]["find"] = {
        "parameters": {"type": "object", "properties": {"name": {"type": "string"}}},
        "http": {"url": f"{upstream.url}/find"},
        "reuse": {"cache": "subject"},
    }
    upstream.on("/find", lambda request: request.query.get("name", "first"))
    return definition


@pytest.mark.parametrize("tool", ["send", "reused"])
def test_a_claim_from_a_cache_follows_the_conversations_value(stack, upstream, tool):
    stack.apply(**with_subject_from_a_cache(upstream))
    stack.set_secret("key", SHARED)
    upstream.on("/api", lambda request: received(upstream).claims["sub"])
    for name in "ab":
        stack.call("find", {"name": name}, conversation=name)

    assert [stack.call(tool, conversation=each)["result"] for each in "abca"] == ["a", "b", "first", "a"]


@pytest.mark.parametrize("credential", [False, True])
def test_a_token_ends_with_the_value_that_was_filled_for_its_claim(stack, upstream, credential):
    stack.apply(**with_subject_from_a_cache(upstream, credential=credential))
    stack.set_secret("key", SHARED)
    stack.call("reused")
    upstream.on("/find", "second")
    stack.advance(300)

    assert stack.call("reused")["cache"]["status"] == ("hit" if credential else "miss")
    stack.call("send")
    assert received(upstream).claims["sub"] == "second"


def test_an_approved_calls_token_has_the_claim_from_when_it_asked(stack, upstream):
    definition = with_subject_from_a_cache(upstream)
    definition["tools"]["send"]["approval"] = True
    stack.apply(**definition)
    stack.set_secret("key", SHARED)
    stack.call("find", {"name": "a"})
    waiting = stack.call("send")
    stack.call("find", {"name": "b"})

    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").json["status"] == "succeeded"
    assert received(upstream).claims["sub"] == "a"


def test_an_agent_that_cannot_be_loaded_does_not_stop_the_rotator(stack):
    unreadable = stack.request("PUT", "/admin/v1/agents/Another", {})
    stack.apply(
        secrets={"key": {}},
        caches={"token": {"description": "Token", "ttl": 600}},
        jwts={"shop": {"cache": "token", "algorithm": "HS256", "key": "key"}},
    )
    stack.set_secret("key", "k" * 40)
    stack.restart()
    snapshots_asked_for = []

    def is_first_snapshot(request):
        if request.touches("def#snapshot"):
            snapshots_asked_for.append(repr(request.parameters["RequestItems"]))
            return snapshots_asked_for[-1] == snapshots_asked_for[0]
        return False

    with stack.failing(is_first_snapshot):
        stack.rotate()
    assert (unreadable.status, stack.request("DELETE", "/admin/v1/agents/Another").status) == (200, 204)
    assert stack.admin("GET", "/caches/token/value").json["empty"] is False
