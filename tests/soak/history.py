"""What a round of a soak records. Times are seconds on one clock, which has no skew."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field

# A visit's JSON begins so, also where it has been cut, or quoted as a string.
_VISIT = re.compile(r'number\\*": ?(\d+), ?\\*"at')


@dataclass
class Exchange:
    """A request to toolstash, or one call of a turn, and its reply."""

    # read, write, approve, deny, invalidate, clear, edit, secret, erase, context or recall
    action: str
    # For `secret`, the secret's name.
    tool: str | None = None
    account: str | None = None
    person: str | None = None
    order: str | None = None
    # Names a write, an edit or a secret's value. A write's repeats, and decisions on it, share it.
    token: str | None = None
    refresh: bool = False
    max_age: float | None = None
    conversation: str | None = None
    keyed: bool = False
    # What the upstream is to do with a write.
    mishap: str = ""
    # Names the turn that it was in. A turn's calls stand in the history in their order.
    turn: str | None = None
    # Its caller was told to run it, and the reply is the one to its result.
    ran_in_caller: bool = False
    sent: float = 0
    answered: float = 0
    status: int | None = None
    reply: dict = field(default_factory=dict)


@dataclass
class Visit:
    """A request that the upstream acted on, at that moment. It is also what the upstream answers."""

    number: int
    at: float
    action: str  # read, write or login
    tool: str
    account: str
    person: str
    order: str
    # A write's own token; for a read, that of the edit which gave the tool its URL; for a login, the name of
    # the refresh token that it spent.
    token: str
    call: str = ""
    # `ACCOUNT/TOKEN` of the API key that it came with, or that its access token was given for.
    key: str = ""
    # The number of the login that gave that access token.
    login: int | None = None
    padding: str = ""


@dataclass
class Kill:
    at: float
    function: str


@dataclass
class Leak:
    place: str  # a reply, an item or the log
    excerpt: str


@dataclass
class History:
    exchanges: list[Exchange] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    kills: list[Kill] = field(default_factory=list)
    leaks: list[Leak] = field(default_factory=list)
    # The name of each fault that was injected.
    faults: list[str] = field(default_factory=list)
    # What the handlers logged as faults of their own.
    internal_errors: list[str] = field(default_factory=list)
    # By item or object, the visits that it still held after the erasures' last pass.
    remains: dict[str, list[int]] = field(default_factory=dict)
    accounts: str = "shared"
    # By how many seconds the instances' clocks differed.
    skew: float = 0
    cpu_seconds: dict[str, float] = field(default_factory=dict)

    def save(self, path):
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        kinds = {"exchanges": Exchange, "visits": Visit, "kills": Kill, "leaks": Leak}
        return cls(**saved | {name: [kind(**each) for each in saved[name]] for name, kind in kinds.items()})


def abridged(members):
    """With a digest in place of the padding, which keeps the history small and still shows any change."""
    if padding := members.get("padding"):
        return members | {"padding": hashlib.sha256(padding.encode()).hexdigest()}
    return members


def visits_in(text):
    return [int(number) for number in _VISIT.findall(text)]
