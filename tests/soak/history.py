"""What a soak records. Times are seconds on one monotonic clock."""

import hashlib
import json
from dataclasses import asdict, dataclass, field


@dataclass
class Exchange:
    """A request to toolstash and its reply. `status` is None where the caller gave up waiting."""

    action: str  # read, write, invalidate, clear or edit
    tool: str | None = None
    account: str | None = None
    person: str | None = None
    order: str | None = None
    # Names a write or an edit. The requests that share an idempotency key share it too.
    token: str | None = None
    refresh: bool = False
    max_age: float | None = None
    sent: float = 0
    answered: float = 0
    status: int | None = None
    reply: dict = field(default_factory=dict)


@dataclass
class Visit:
    """A request that the upstream acted on, at that moment. It is also what the upstream answers."""

    number: int
    at: float
    action: str  # read or write
    tool: str
    account: str
    person: str
    order: str
    # A write's own token; for a read, that of the edit which gave the tool its URL.
    token: str
    padding: str = ""


@dataclass
class Kill:
    at: float
    function: str


@dataclass
class History:
    exchanges: list[Exchange] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    kills: list[Kill] = field(default_factory=list)
    # The name of each fault that was injected.
    faults: list[str] = field(default_factory=list)
    # What the handlers logged as faults of their own.
    internal_errors: list[str] = field(default_factory=list)

    def save(self, path):
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        kinds = {"exchanges": Exchange, "visits": Visit, "kills": Kill}
        return cls(**saved | {name: [kind(**each) for each in saved[name]] for name, kind in kinds.items()})


def abridged(members):
    """With a digest in place of the padding, which keeps the history small and still shows any change."""
    if padding := members.get("padding"):
        return members | {"padding": hashlib.sha256(padding.encode()).hexdigest()}
    return members
