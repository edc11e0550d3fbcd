import base64
import json
from typing import get_args

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from joserfc import jwk, jws

from toolstash.definitions.models import Algorithm, Jwt
from toolstash.rules.signing import BadKey, load_key, sign

pytestmark = pytest.mark.filterwarnings("error", "ignore::joserfc.errors.SecurityWarning")

SHARED = b"\xfb\xff\xfe" * 21 + b"a"
RSA = rsa.generate_private_key(65537, 2048)
KEYS = {
    **dict.fromkeys(("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), ("RSA", RSA)),
    "ES256": ("EC", ec.generate_private_key(ec.SECP256R1())),
    "ES384": ("EC", ec.generate_private_key(ec.SECP384R1())),
    "EdDSA": ("OKP", ed25519.Ed25519PrivateKey.generate()),
}
CLAIMS = {"iss": 12345, "aud": ["a", "é"], "nested": {"big": 2**70, "no": None}, "iat": 1, "exp": 2}


def jwt_for(algorithm, key_type=None):
    return Jwt(cache="token", algorithm=algorithm, key="key", key_type=key_type)


def pem(key, form=PrivateFormat.PKCS8, encryption=None):
    return key.private_bytes(Encoding.PEM, form, encryption or NoEncryption()).decode()


def public_pem(key):
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def verified(token, key, algorithm):
    signed = jws.deserialize_compact(token, key, algorithms=[algorithm])
    return signed.headers(), json.loads(signed.payload)


@pytest.mark.parametrize("algorithm", [name for name in get_args(Algorithm) if name not in KEYS])
@pytest.mark.parametrize(
    ("key_type", "secret", "material"),
    [
        (None, "short", b"short"),
        ("secret", "é" * 40, "é".encode() * 40),
        ("base64", base64.encodebytes(SHARED).decode(), SHARED),
        ("base64url", base64.urlsafe_b64encode(SHARED).decode().rstrip("="), SHARED),
        ("hex", SHARED.hex().upper() + "\n", SHARED),
    ],
    ids=["default", "secret", "base64", "base64url", "hex"],
)
def test_a_shared_secret_signs_tokens_that_another_library_verifies(algorithm, key_type, secret, material):
    token = sign(jwt_for(algorithm, key_type), secret, CLAIMS, {"kid": "key-1"})
    header = {"typ": "JWT", "kid": "key-1", "alg": algorithm}
    assert verified(token, jwk.OctKey.import_key(material), algorithm) == (header, CLAIMS)


@pytest.mark.parametrize("algorithm", KEYS)
@pytest.mark.parametrize("key_type", [None, "pem", "der", "base64", "base64url", "hex"])
def test_a_private_key_signs_tokens_that_another_library_verifies(algorithm, key_type):
    family, key = KEYS[algorithm]
    der = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    secret = {
        "der": base64.b64encode(der).decode(),
        "base64": base64.b64encode(pem(key).encode()).decode(),
        "base64url": base64.urlsafe_b64encode(der).decode(),
        "hex": der.hex(),
    }.get(key_type, pem(key))
    token = sign(jwt_for(algorithm, key_type), secret, CLAIMS, {})
    assert verified(token, jwk.import_key(public_pem(key), family), algorithm)[1] == CLAIMS


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
@pytest.mark.parametrize("line_end", ["\r\n", "\\n", "\\r\\n", " "])
def test_a_pem_works_as_people_paste_it(algorithm, line_end):
    key = KEYS[algorithm][1]
    pasted = "\ufeff" + pem(key, PrivateFormat.TraditionalOpenSSL).replace("\n", line_end)
    assert public_pem(load_key(jwt_for(algorithm), pasted)) == public_pem(key)


@pytest.mark.parametrize(
    ("algorithm", "key_type", "secret", "cause"),
    [
        ("HS256", None, "", "empty"),
        ("HS256", None, public_pem(RSA), "shared secret"),
        ("HS256", "der", "abcd", "shared secret"),
        ("HS256", "hex", "id:abcd", "not valid hex"),
        ("HS256", "base64", "clé secrète", "not valid base64"),
        ("RS256", None, "a shared secret", "not PEM"),
        ("RS256", None, pem(RSA)[:900], "can't be read"),
        ("RS256", None, public_pem(RSA), "public key"),
        ("RS256", None, pem(RSA, encryption=BestAvailableEncryption(b"word")), "encrypted"),
        ("RS256", None, pem(rsa.generate_private_key(65537, 1024)), "2048 bits"),
        ("PS256", None, pem(KEYS["ES256"][1]), "RSA key"),
        ("ES256", None, pem(KEYS["ES384"][1]), "P-256"),
        ("ES256", None, pem(ec.generate_private_key(ec.SECP256K1())), "P-256"),
        ("ES384", None, pem(RSA), "P-384"),
        ("EdDSA", None, pem(RSA), "Ed25519"),
    ],
    ids=lambda value: "key" if value and len(value) > 20 else value,
)
def test_a_key_that_does_not_fit_is_refused_without_being_quoted(algorithm, key_type, secret, cause):
    with pytest.raises(BadKey, match=cause) as refusal:
        load_key(jwt_for(algorithm, key_type), secret)
    assert not any(line in str(refusal.value) for line in secret.splitlines())


def test_headers_may_set_the_type_but_not_the_algorithm():
    token = sign(jwt_for("HS256"), "secret", {}, {"alg": "none", "typ": "at+jwt"})
    assert verified(token, jwk.OctKey.import_key("secret"), "HS256")[0] == {"typ": "at+jwt", "alg": "HS256"}


def test_a_key_is_loaded_once():
    assert load_key(jwt_for("RS256"), pem(RSA)) is load_key(jwt_for("RS256"), pem(RSA))
