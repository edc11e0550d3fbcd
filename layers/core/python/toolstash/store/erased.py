"""Which items and objects have been erased, as far as the definitions that an instance has read say."""

from collections.abc import Mapping


class Erased(dict[str, int]):
    """By owner's tag, the serial of the snapshot that erased it. What an earlier one stored is gone.

    The table and the bucket neither give nor take what it covers, so no caller has to remember to ask.
    """

    def learn(self, erasures: Mapping[str, int]) -> None:
        self.update({tag: serial for tag, serial in erasures.items() if serial > self.get(tag, 0)})

    def covers(self, whose: str) -> bool:
        *owners, rest = whose.split("/")
        serial = int(rest.partition("-")[0] or 0)
        tags = ("/".join(owners[:depth]) + "/" for depth in range(1, len(owners) + 1))
        return any(serial < self.get(tag, 0) for tag in tags)
