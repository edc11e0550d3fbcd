"""When a credential stops being worth sending."""

import base64
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from toolstash.definitions.jsontext import Json

LONGEST_MARGIN = 60
# As seconds this would be the year 5138.
_SURELY_MILLISECONDS = 1e11
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


def credential_end(replies: list[Json], began: float, ttl: int) -> float:
    """The end of the window, or somewhat before the earliest expiry that the replies themselves give."""
    expiries = [at for reply in replies for at in _expiries(reply, began) if math.isfinite(at)]
    return min([began + ttl, *(at - min((at - began) / 5, LONGEST_MARGIN) for at in expiries)])


def jwt_end(issued_at: float, ttl: int) -> float:
    """No JWT is sent with less than a fifth of its life left."""
    return issued_at + ttl * 4 / 5


def jwt_renewal(issued_at: float, ttl: int) -> float:
    return issued_at + ttl / 2


def _expiries(reply: Json, began: float) -> Iterator[float]:
    members = reply if isinstance(reply, dict) else {"token": reply}
    with suppress(*_UNREADABLE):
        # Some servers say 0 for "never".
        if (seconds := float(members["expires_in"])) > 0:
            yield began + seconds
    with suppress(*_UNREADABLE):
        if (moment := _moment(members["expires_at"])) > 0:
            yield moment
    for name, token in members.items():
        if "refresh" not in name.lower():
            with suppress(*_UNREADABLE):
                _, claims, _ = token.split(".")
                yield float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])


def _moment(value: Json) -> float:
    with suppress(ValueError):
        number = float(value)
        return number / 1000 if number > _SURELY_MILLISECONDS else number
    moment = datetime.fromisoformat(value)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
