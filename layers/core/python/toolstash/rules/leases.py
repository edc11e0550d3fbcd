"""Single flight: who runs when several callers miss together. docs/architecture.md has the protocol whole."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from toolstash.rules.freshness import CacheControl

# A caller waits for no more generations than this, so that runs can't become serial.
_MOST_GENERATIONS_AWAITED = 3


class Lease(NamedTuple):
    owner: str
    # Its number among the entry's leases, and that of the last one which has ended.
    generation: int
    done: int
    # A digest of the basis on which the owner runs.
    basis: str
    since: float
    expires_at: float
    # The last generation whose outcome was for its own caller alone, such as a file.
    alone: int = 0

    def is_live(self, now: float) -> bool:
        return self.done < self.generation and self.expires_at > now


class Move(Enum):
    CLAIM = auto()
    WAIT = auto()
    READ_AGAIN = auto()
    RUN_UNSTORED = auto()


class LeaseWaiter(Struct):
    """What a caller remembers between its looks at an entry."""

    control: CacheControl
    give_up_at: float
    first_awaited: int | None = None
    last_owner: str | None = None

    def next_move(self, lease: Lease | None, basis: str, now: float) -> Move:
        last_owner, self.last_owner = self.last_owner, lease.owner if lease else None
        if now >= self.give_up_at:
            return Move.RUN_UNSTORED
        if lease is None:
            return Move.CLAIM
        if lease.basis != basis:
            # BatchGetItem isn't atomic across items, so the entry may be newer than the stamps.
            return Move.CLAIM if lease.owner == last_owner else Move.READ_AGAIN
        if not lease.is_live(now) or self.control.refresh or not self.control.accepts_age(now - lease.since):
            return Move.CLAIM
        awaited = self.await_generation(lease.generation)
        # What that run gave was its own, and the next one's will be too.
        is_in_vain = lease.alone >= awaited or lease.generation - awaited >= _MOST_GENERATIONS_AWAITED
        return Move.RUN_UNSTORED if is_in_vain else Move.WAIT

    def await_generation(self, generation: int) -> int:
        """Note a lease that was live, or began, after this caller came. Returns the first such."""
        self.first_awaited = self.first_awaited or generation
        return self.first_awaited
