"""Rate limits: how many runs a window has had. A window opens with its first run."""

import time

from pynamodb.attributes import NumberAttribute, UnicodeSetAttribute
from pynamodb.expressions.condition import size

from toolstash.definitions import limits
from toolstash.definitions.base import RateLimit
from toolstash.store.addresses import Address
from toolstash.store.items import Item
from toolstash.store.table import Table

# Up to this many, each run is listed by a token, so a request that is sent twice counts once. A longer
# list would make every run dear, so there a repeat may count twice, which errs towards fewer runs.
_MOST_LISTED = 500


class Window(Item, discriminator="window/1"):
    ends = NumberAttribute()
    tokens = UnicodeSetAttribute(default=set)
    unlisted = NumberAttribute(default=0)

    def runs_left(self, limit: RateLimit, now: float) -> int:
        if now >= self.ends:
            return limit.runs
        return limit.runs - len(self.tokens) - int(self.unlisted)

    def is_full(self, limit: RateLimit, now: float) -> bool:
        return self.runs_left(limit, now) <= 0


class RateLimits:
    def __init__(self, table: Table) -> None:
        self._table = table

    def take(self, address: Address, seen: Window | None, limit: RateLimit, token: str) -> bool:
        """Count a run. False if the window has filled, ended or been opened since `seen` was read."""
        now = time.time()
        if seen is None or seen.ends <= now:
            ends = now + limit.seconds
            window = Window(*address, ends=ends, tokens={token}, ttl=int(ends) + limits.HOUR)
            return self._table.put(window, Window.ends.does_not_exist() | (Window.ends <= now))
        if limit.runs <= _MOST_LISTED:
            count = Window.tokens.add({token})
            listed = size(Window.tokens)  # type: ignore[no-untyped-call]
            has_room = (listed < limit.runs - seen.unlisted) | Window.tokens.contains(token)
        else:
            count, has_room = Window.unlisted.add(1), Window.unlisted < limit.runs - len(seen.tokens)
        return self._table.update(address, Window, [count], (Window.ends == seen.ends) & has_room)
