"""What an importer finds in a source, before the user's selection is applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from toolstash.definitions.effects import says_it_writes
from toolstash.definitions.jsontext import JsonObject


class CannotImport(Exception):
    """The source or the selection as a whole is unusable. The message says why, and what to do."""


@dataclass(frozen=True)
class Candidate:
    # As the source spells it, valid or not.
    name: str
    # `description`, `parameters` and the kind. `select` adds `read_only` and `reuse`.
    tool: JsonObject
    # The source says that it changes nothing: by GET or HEAD, or by `readOnlyHint`.
    claims_read_only: bool = False
    tags: tuple[str, ...] = ()
    # What a user should know about it, such as a parameter that was left out.
    notes: tuple[str, ...] = ()
    # Where the name was made of a method and a path: the path's part, since `get` then says nothing.
    telling_name: str | None = None
    # The OAuth scopes that it needs, where its upstream has `oauth`.
    scopes: Sequence[str] = ()

    @property
    def is_read(self) -> bool:
        name, description = self.telling_name or self.name, self.tool.get("description", "")
        return self.claims_read_only and not says_it_writes(name, description)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Offer:
    """All that a source holds, in its own order."""

    entries: list[Candidate | Skipped]
    # As in an agent file. Only those that a selected tool needs are kept.
    upstreams: dict[str, JsonObject] = field(default_factory=dict)
    secrets: dict[str, JsonObject] = field(default_factory=dict)
    # What a user should know about the source as a whole.
    notes: tuple[str, ...] = ()
