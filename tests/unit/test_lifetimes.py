import base64
import json

import pytest

from toolstash.rules.lifetimes import credential_end, jwt_end, jwt_renewal

# 2030-01-01T00:00:00Z
NOW = 1_893_456_000
TTL = 3600


def token(claims):
    return f"header.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signature"


def life(*replies):
    return credential_end(list(replies), NOW, TTL) - NOW


@pytest.mark.parametrize(("seconds", "kept"), [(10, 8), (100, 80), (300, 240), (1000, 940), (10**6, TTL)])
def test_the_margin_is_a_fifth_of_the_life_or_a_minute_whichever_is_less(seconds, kept):
    assert life({"expires_in": seconds}) == kept


@pytest.mark.parametrize(
    "reply",
    [
        {"expires_in": "1000"},
        {"expires_in": 1000.0},
        {"expires_at": NOW + 1000},
        {"expires_at": str(NOW + 1000)},
        {"expires_at": (NOW + 1000) * 1000},
        {"expires_at": "2030-01-01T00:16:40Z"},
        {"expires_at": "2030-01-01T02:16:40+02:00"},
        {"expires_at": "2030-01-01T00:16:40"},
        token({"exp": NOW + 1000}),
        {"access_token": token({"exp": NOW + 1000}), "expires_in": 2000},
        {"data": {"access_token": "opaque", "expires_in": 1000}},
        {"data": {"login": {"jwt": token({"exp": NOW + 1000})}}},
        {"token": {"value": "opaque", "expires_at": NOW + 1000}},
    ],
)
def test_each_way_of_giving_an_expiry_is_read(reply):
    assert life(reply) == 940


def test_the_earliest_expiry_of_the_raw_and_the_selected_reply_counts():
    assert life({"expires_in": 1000}, "opaque") == life({"expires_in": 2000}, {"expires_in": 1000}) == 940


@pytest.mark.parametrize(
    "reply",
    [
        None,
        [],
        "not.a.token",
        token([]),
        token({"exp": "soon"}),
        *({"expires_in": value} for value in (-1, None, True, "never", "NaN", "inf", [], 10**400)),
        *({"expires_at": value} for value in (0, None, True, "", "tomorrow", {})),
        {"refresh_token": token({"exp": NOW + 10})},
        {"refresh": {"token": "opaque", "expires_in": 10}},
        {"token": "opaque", "subscription": {"expires_at": NOW - 10}},
    ],
)
def test_what_is_no_expiry_of_the_token_leaves_the_ttl(reply):
    assert life(reply) == TTL


def test_a_token_that_arrives_expired_is_not_kept():
    assert life({"expires_at": NOW - 100}) <= 0


def test_a_jwt_is_renewed_at_half_its_life_and_not_sent_in_its_last_fifth():
    assert (jwt_renewal(NOW, 600), jwt_end(NOW, 600)) == (NOW + 300, NOW + 480)


@pytest.mark.parametrize("zero", [0, "0"])
def test_expires_in_0_means_now(zero):
    assert life({"access_token": "opaque", "expires_in": zero}) == 0
