"""Signed webhooks. Each signature is made, or else judged, by its maker's own library."""

import base64
import hmac
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
import standardwebhooks
import stripe
from shopify_app import ShopifyApp

from tests.support.tools import read, served

SECRET = "whsec_" + base64.b64encode(b"a made-up signing secret").decode()
OTHER_SECRET = "whsec_" + base64.b64encode(b"another made-up secret").decode()
BODY = '{"order": {"id": 1, "note": "Zoë"} }\n'


def by_github(body, secret=SECRET, age=0):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()}


def by_stripe(body, secret=SECRET, age=0):
    signature = stripe.WebhookSignature.generate_signature_header(body, secret, int(time.time() - age))
    return {"Stripe-Signature": signature}


def by_standard(body, secret=SECRET, age=0):
    now = int(time.time() - age)
    signature = standardwebhooks.Webhook(secret).sign("msg_1", datetime.fromtimestamp(now, UTC), body)
    return {"webhook-id": "msg_1", "webhook-timestamp": str(now), "webhook-signature": signature}


def by_shopify(body, secret=SECRET, age=0, header="X-Shopify-Hmac-Sha256"):
    """Shopify's library only verifies, so it is asked whether it would accept this."""
    headers = {header: base64.b64encode(hmac.digest(secret.encode(), body.encode(), "sha256")).decode()}
    assert (
        ShopifyApp("app", secret).verify_webhook_req({"method": "POST", "headers": headers, "body": body}).ok
    )
    return headers


SIGNERS = {"github": by_github, "stripe": by_stripe, "shopify": by_shopify, "standard": by_standard}


@pytest.fixture
def define(stack, upstream):
    def apply(signature="github", records=("order:{/order/id}",), per="environment", **agent):
        stack.apply(
            secrets={"hook": {"per": per}},
            webhooks={"shop": {"signature": signature, "secret": "hook", "records": records}},
            tools={"read": read(upstream, reads=["order:{id}"])},
            **agent,
        )
        stack.set_secret("hook", SECRET, **({"account": "acme"} if per == "account" else {}))
        reads(stack)

    return apply


def reads(stack, **scope):
    return [served(stack.call("read", {"id": order}, **scope)) for order in (1, 2)]


def deliver(stack, body=BODY, headers=None, query="", name="shop"):
    headers = by_github(body) if headers is None else headers
    return stack.gateway("POST", f"/webhooks/{name}{query}", key="", body=body, headers=headers)


@pytest.mark.parametrize("signature", SIGNERS)
def test_only_a_rightly_signed_delivery_invalidates_and_only_its_record(stack, define, signature):
    define(signature)
    sign = SIGNERS[signature]
    garbled = dict.fromkeys(sign(BODY), "é,=")
    for headers in ({}, garbled, sign(BODY, OTHER_SECRET), sign(BODY.strip())):
        assert deliver(stack, BODY, headers).status == 401
    assert reads(stack) == ["hit", "hit"]

    # API Gateway gives a body as text or as base64, by its type.
    for body in (BODY, BODY.encode()):
        assert deliver(stack, body, sign(BODY)).json == {"invalidated": True, "records": ["order:1"]}
        assert reads(stack) == ["invalidated", "hit"]


@pytest.mark.parametrize("signature", ["stripe", "standard"])
def test_a_timestamp_must_be_within_five_minutes(stack, define, signature):
    define(signature)
    replies = [deliver(stack, BODY, SIGNERS[signature](BODY, age=age)) for age in (301, -360, 240)]
    assert [reply.status for reply in replies] == [401, 401, 200]
    assert "five minutes" in replies[0].json["detail"]


def test_one_of_several_signatures_will_do_while_a_secret_is_rolled(stack, define):
    define("stripe")
    both = by_stripe(BODY)["Stripe-Signature"].replace(",v1=", f",v0={'0' * 64},v1={'0' * 64},v1=")
    assert deliver(stack, BODY, {"Stripe-Signature": both}).status == 200
    define("standard")
    headers = by_standard(BODY)
    headers["webhook-signature"] = f"v1,b2xk {headers['webhook-signature']}"
    assert deliver(stack, BODY, headers).status == 200
    assert (
        deliver(stack, BODY, {name.replace("webhook", "svix"): headers[name] for name in headers}).status
        == 200
    )


def test_shopifys_header_may_lack_its_prefix(stack, define):
    define("shopify")
    assert deliver(stack, BODY, by_shopify(BODY, header="Shopify-Hmac-Sha256")).status == 200


@pytest.mark.parametrize(
    ("body", "records"),
    [
        ('{"order": {"id": [1, "A3"]}}', ["order:1", "order:a3"]),
        (urlencode({"payload": BODY}), ["order:1"]),
        *(
            (json.dumps(each), None)
            for each in ({}, {"order": 1}, {"order": {"id": None}}, {"order": "id"}, [])
        ),
        ("<order/>", None),
        ("", None),
    ],
)
def test_a_payload_that_names_no_record_is_an_undeclared_change(stack, define, body, records):
    define()
    assert deliver(stack, body).json["records"] == records
    assert reads(stack) == ["invalidated", "hit" if records else "invalidated"]


def test_a_delivery_reaches_every_account_of_its_environment_alone(stack, define):
    define(records=None, environments={"production": {}, "staging": {}})
    for scope in ({"account": "acme"}, {"environment": "staging"}):
        reads(stack, **scope)

    assert "not set" in deliver(stack, query="?environment=staging").json["detail"]
    assert deliver(stack, query="?environment=production&account=").status == 200
    assert reads(stack) == reads(stack, account="acme") == ["invalidated"] * 2
    assert reads(stack, environment="staging") == ["hit"] * 2


def test_separate_accounts_are_named_and_may_each_have_a_secret(stack, define):
    define(accounts="separate")
    assert deliver(stack).status == 400
    define(accounts="separate", per="account")
    reads(stack, account="acme")

    assert [deliver(stack, query=f"?account={name}").status for name in ("default", "acme")] == [401, 200]
    assert (reads(stack), reads(stack, account="acme")) == (["hit", "hit"], ["invalidated", "hit"])


@contextmanager
def down_for(stack, seconds, operation):
    """Each request that fails takes a quarter of a second by the handlers' clock."""
    until = time.time() + seconds

    def is_down(request):
        if request.operation != operation or time.time() >= until:
            return False
        stack.advance(0.25)
        return True

    with stack.failing(is_down):
        yield


@pytest.mark.parametrize("operation", ["BatchGetItem", "UpdateItem"])
def test_a_delivery_outlasts_an_outage_that_its_sender_would_wait_for(stack, define, operation):
    define()
    with down_for(stack, 7, operation):
        assert deliver(stack).status == 200
    assert reads(stack) == ["invalidated", "hit"]


def test_a_delivery_that_could_not_be_recorded_fails_so_that_it_is_sent_again(stack, define):
    define()
    with down_for(stack, 20, "UpdateItem"):
        assert deliver(stack).status == 503
    assert [deliver(stack, name="other").status, deliver(stack, query="?environment=qa").status] == [404, 404]


def test_a_hit_takes_two_store_requests(stack, define):
    define()
    with stack.counting() as requests:
        assert reads(stack) == ["hit", "hit"]
    assert len(requests) == 4


def test_check_counts_a_webhooks_records_as_written(stack, upstream):
    def warned(record):
        webhooks = {"shop": {"signature": "github", "secret": "hook", "records": [record]}}
        agent = {
            "secrets": {"hook": {}},
            "webhooks": webhooks,
            "tools": {"read": read(upstream, reads=["order:{id}"])},
        }
        return [
            each["place"].partition(".")[0] for each in stack.admin("POST", "/check", agent).json["warnings"]
        ]

    assert (warned("order:{/id}"), warned("orders:{/id}")) == ([], ["tools", "webhooks"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"secret": "hok"}, 'did you mean "hook"'),
        ({"secret": "own"}, "not per person"),
        ({"signature": "gitlab"}, "github"),
        ({"records": []}, "leave it out"),
        ({"records": ["order:{order.id}"]}, "not a JSON Pointer"),
        ({"records": ["order:{/a~b}"]}, "not a JSON Pointer"),
        ({"records": ["order:*"]}, "wildcards"),
        ({"records": ["${secret:hook}"]}, "may hold only"),
        ({"records": ["${var:shop}:1"]}, "no variable"),
    ],
    ids=str,
)
def test_a_faulty_webhook_is_refused(stack, settings, message):
    webhook = {"signature": "github", "secret": "hook", **settings}
    agent = {"secrets": {"hook": {}, "own": {"per": "person"}}, "webhooks": {"shop": webhook}}
    [error] = stack.admin("PUT", "", agent).json["errors"]
    assert (error["path"][:3], message in error["message"]) == (["webhooks", "shop", *settings], True), error
