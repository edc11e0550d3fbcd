"""When a credential stops being worth sending."""

import base64
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from toolstash.definitions.jsontext import Json, JsonObject, as_text

LONGEST_MARGIN = 60
# As seconds this would be the year 5138.
_SURELY_MILLISECONDS = 1e11
_TOKEN_NAME = re.compile("token|jwt", re.IGNORECASE)
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


def credential_end(replies: list[Json], began: float, ttl: int) -> float:
    """The end of the window, or somewhat before the earliest expiry that the replies themselves give."""
    expiries = [at for reply in replies for at in _expiries(reply, began) if math.isfinite(at)]
    return min([began + ttl, *(token_renewal(began, at) for at in expiries)])


def token_renewal(issued_at: float, expires_at: float) -> float:
    """When a fifth of its life is left, or a minute if that is less."""
    return expires_at - min((expires_at - issued_at) / 5, LONGEST_MARGIN)


def jwt_end(issued_at: float, ttl: int) -> float:
    """No JWT is sent with less than a fifth of its life left."""
    return issued_at + ttl * 4 / 5


def jwt_renewal(issued_at: float, ttl: int) -> float:
    return issued_at + ttl / 2


def _expiries(reply: Json, began: float, is_about_token: bool = True) -> Iterator[float]:
    """Deeper in a reply, an expiry counts only where it stands by a token: it may be a subscription's."""
    members = reply if isinstance(reply, dict) else {"token": reply}
    if is_about_token or any(map(_TOKEN_NAME.search, members)):
        yield from _stated_expiries(members, began)
    for name, member in members.items():
        if "refresh" in name.lower():
            continue
        if isinstance(member, dict):
            yield from _expiries(member, began, bool(_TOKEN_NAME.search(name)))
        with suppress(*_UNREADABLE):
            _, claims, _ = member.split(".")
            yield float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])


def _stated_expiries(members: JsonObject, began: float) -> Iterator[float]:
    with suppress(*_UNREADABLE):
        # Some servers say -1 for "never".
        if (seconds := float(as_text(members["expires_in"]))) >= 0:
            yield began + seconds
    with suppress(*_UNREADABLE):
        if (moment := _moment(as_text(members["expires_at"]))) > 0:
            yield moment


def _moment(text: str) -> float:
    with suppress(ValueError):
        number = float(text)
        return number / 1000 if number > _SURELY_MILLISECONDS else number
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
