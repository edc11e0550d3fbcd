"""What a check has to say about a definition, or about a call's arguments."""

from collections.abc import Sequence

from msgspec import Struct, structs

from toolstash.definitions.base import Place


def dotted(place: Place) -> str:
    """Such as `tools.get_order.reads[0]`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".")


class Finding(Struct, frozen=True):
    place: Place
    message: str

    def __post_init__(self) -> None:
        # It may quote half of a surrogate pair, as from `"\ud800"` in JMESPath, which no reply can hold.
        structs.force_setattr(self, "message", self.message.encode(errors="backslashreplace").decode())

    @property
    def dotted_place(self) -> str:
        return dotted(self.place)

    def __str__(self) -> str:
        return f"{self.dotted_place}: {self.message}" if self.place else self.message


class Invalid(Exception):
    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__("; ".join(map(str, findings)))
        self.findings = list(findings)
