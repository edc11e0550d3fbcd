"""Every secret and token of a soak begins alike, so that one search finds any of them."""

import base64
import hashlib
import re

from tests.soak.history import Leak

_PREFIX = "plantedKey"
# What `{"alg":` becomes at the start of a JWT.
_JWT = "eyJhbGciOi"
_names = {}


def planted(name):
    """It is short whatever its name, since each process compiles a pattern for each secret that it meets."""
    secret = f"{_PREFIX}{hashlib.sha256(str(name).encode()).hexdigest()[:12]}"
    _names[secret] = str(name)
    return secret


def name_of(secret):
    """Empty for anything that wasn't planted."""
    return _names.get(secret, "")


def leaks_in(place, text):
    found = _SIGNS.search(text)
    return [Leak(place, text[max(found.start() - 300, 0) : found.end() + 100])] if found else []


def _in_base64(text):
    """The whole groups that it gives, for each of the three places in a group at which it may begin."""
    for skipped in range(3):
        rest = text[skipped:]
        yield base64.b64encode(rest[: len(rest) // 3 * 3].encode()).decode()


_SIGNS = re.compile(
    "|".join(re.escape(form) for sign in (_PREFIX, _JWT) for form in (sign, *_in_base64(sign)))
)
