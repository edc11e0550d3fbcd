"""What a round of a soak records. Times are seconds on one clock, which has no skew."""

import hashlib
import json
import re
from dataclasses import dataclass, field

# A visit's JSON begins so, also where it has been cut, or quoted as a string.
_VISIT = re.compile(r'number\\*": ?(\d+), ?\\*"at')
# In a preview, it marks what is left out.
CUT = "…"


@dataclass
class Exchange:
    """A request to toolstash, or one call of a turn, and its reply."""

    # A call is a read or a write. The rest are find, read_on, context, recall, approve, deny, invalidate,
    # clear, edit, secret, connect, disconnect and erase.
    action: str
    # For `secret`, the secret's name, and for `find` the query.
    tool: str | None = None
    account: str | None = None
    person: str | None = None
    order: str | None = None
    # Names a write, an edit, a secret's value or a grant. A write's repeats, and decisions on it, share it.
    token: str | None = None
    environment: str = "production"
    # Its arguments `statement` and `note`, where it has them.
    extra: dict = field(default_factory=dict)
    # key, narrow key, token or signature; or expired token, forged signature or another's code
    shows: str = "key"
    # rest, mcp or webhook
    via: str = "rest"
    # The built-in tool that it was handed to.
    through: str | None = None
    for_model: bool = False
    # The ID of the call that it reads on in, or decides.
    about: str | None = None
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

    @property
    def scope(self):
        return self.environment, self.account, self.person

    @property
    def key(self):
        """The name of the secret's value, or of the grant, that it sets."""
        return f"{self.environment}/{self.account}/{self.person or ''}/{self.token}/{self.tool}"


@dataclass
class Visit:
    """A request that the upstream acted on, at that moment. It is also what the upstream answers."""

    number: int
    at: float
    action: str  # read, write, login, grant or renewal
    tool: str
    account: str
    person: str
    order: str
    # A write's own token; for a read, that of the edit which gave the tool its URL; for a login or a renewal,
    # the name of the refresh token that it spent.
    token: str
    environment: str = "production"
    extra: dict = field(default_factory=dict)
    call: str = ""
    # The name of the API key that it came with, or of the key or grant that its access token was given for.
    key: str = ""
    # The number of the visit that gave that access token.
    login: int | None = None
    # How many writes the order has had in this environment and account.
    revision: int = 0
    padding: str = ""

    @classmethod
    def by(cls, environment, account, person):
        """One of which only the scope is known yet."""
        return cls(0, 0, "", "", account, person, "", "", environment)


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
        path.write_text(json.dumps(self, default=vars))

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        kinds = {"exchanges": Exchange, "visits": Visit, "kills": Kill, "leaks": Leak}
        return cls(**saved | {name: [kind(**each) for each in saved[name]] for name, kind in kinds.items()})


def abridged(members):
    """With a digest in place of the padding, which keeps the history small and still shows any change."""
    if (padding := members.get("padding")) and CUT not in padding:
        return members | {"padding": hashlib.sha256(padding.encode()).hexdigest()}
    return members


def visits_in(text):
    return [int(number) for number in _VISIT.findall(text)]
