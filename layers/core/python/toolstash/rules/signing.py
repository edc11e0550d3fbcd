"""Loads signing keys and signs JWTs.

PyJWT and cryptography are imported on first use, which keeps them out of most cold starts.
"""

import base64
from functools import lru_cache

from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.definitions.models import Algorithm, Jwt, KeyType

_PEM = b"-----BEGIN"
_CURVES = {"ES256": ("secp256r1", "P-256"), "ES384": ("secp384r1", "P-384")}
_SMALLEST_RSA_BITS = 2048


class BadKey(ValueError):
    """A key that can't sign with the algorithm. The message never quotes the key."""


def load_key(jwt: Jwt, secret: str) -> object:
    default: KeyType = "secret" if jwt.algorithm.startswith("HS") else "pem"
    return _load(jwt.algorithm, jwt.key_type or default, secret)


def sign(jwt: Jwt, secret: str, claims: JsonObject, headers: JsonObject) -> str:
    from jwt.algorithms import get_default_algorithms

    # PyJWT's `encode` refuses claims that some services require, such as an integer `iss`.
    header = {"typ": "JWT", **headers, "alg": jwt.algorithm}
    message = b".".join(_base64url(encode(part).encode()) for part in (header, claims))
    signature = get_default_algorithms()[jwt.algorithm].sign(message, load_key(jwt, secret))
    return (message + b"." + _base64url(signature)).decode()


@lru_cache(maxsize=256)  # Loading an RSA key takes some 40 times as long as signing with it.
def _load(algorithm: Algorithm, key_type: KeyType, secret: str) -> object:
    material = _decoded(key_type, secret)
    if not material:
        raise BadKey("the key is empty")
    if algorithm.startswith("HS"):
        if key_type in ("pem", "der") or _PEM in material:
            raise BadKey(f"{algorithm} needs a shared secret, not a PEM or DER key")
        return material
    if key_type == "pem" and _PEM not in material:
        raise BadKey(
            "the key is not PEM: it has no -----BEGIN line (for bare base64, the key's type must be `der`)"
        )
    key = _private_key(material)
    _check_fit(algorithm, key)
    return key


def _decoded(key_type: KeyType, secret: str) -> bytes:
    if key_type in ("secret", "pem"):
        return secret.encode()
    text = "".join(secret.split())
    try:
        if key_type == "hex":
            return bytes.fromhex(text)
        text = text.rstrip("=")
        alphabet = b"-_" if key_type == "base64url" else None
        return base64.b64decode(text + "=" * (-len(text) % 4), alphabet, validate=True)
    except ValueError:
        raise BadKey(f"the key is not valid {'base64' if key_type == 'der' else key_type}") from None


def _private_key(material: bytes) -> object:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key

    try:
        if _PEM not in material:
            return load_der_private_key(material, password=None)
        return load_pem_private_key(material.replace(b"\\r", b"").replace(b"\\n", b"\n"), password=None)
    except TypeError:
        raise BadKey("the key is encrypted; remove its passphrase, as with `openssl pkey`") from None
    except (ValueError, UnsupportedAlgorithm):
        if b"PUBLIC KEY-----" in material or b"CERTIFICATE-----" in material:
            raise BadKey("this is a public key or a certificate; signing needs the private key") from None
        raise BadKey("the key can't be read as a private key in PKCS#8, PKCS#1 or SEC1 form") from None


def _check_fit(algorithm: Algorithm, key: object) -> None:
    from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

    if algorithm == "EdDSA":
        if not isinstance(key, ed25519.Ed25519PrivateKey | ed448.Ed448PrivateKey):
            raise BadKey("EdDSA needs an Ed25519 or Ed448 key")
    elif algorithm in _CURVES:
        curve, known_as = _CURVES[algorithm]
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.curve.name != curve:
            raise BadKey(f"{algorithm} needs an elliptic-curve key on {known_as}")
    elif not isinstance(key, rsa.RSAPrivateKey):
        raise BadKey(f"{algorithm} needs an RSA key")
    elif key.key_size < _SMALLEST_RSA_BITS:
        raise BadKey(f"{algorithm} needs an RSA key of {_SMALLEST_RSA_BITS} bits or more, not {key.key_size}")


def _base64url(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
