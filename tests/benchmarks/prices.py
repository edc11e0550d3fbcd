"""DynamoDB's on-demand bill, from the items that a request touches."""

import base64
from dataclasses import dataclass
from decimal import Decimal
from math import ceil

DOLLARS_PER_MILLION_READ_UNITS = 0.125
DOLLARS_PER_MILLION_WRITE_UNITS = 0.625


@dataclass(frozen=True)
class Units:
    read: float = 0
    write: float = 0

    def __add__(self, other):
        return Units(self.read + other.read, self.write + other.write)

    def __mul__(self, factor):
        return Units(self.read * factor, self.write * factor)

    @property
    def dollars_per_million(self):
        return self.read * DOLLARS_PER_MILLION_READ_UNITS + self.write * DOLLARS_PER_MILLION_WRITE_UNITS


def reading(size, consistent):
    """Finding nothing is billed too."""
    return Units(read=max(ceil(size / 4096), 1) * (1 if consistent else 0.5))


def writing(old_size, new_size):
    """A write whose condition fails is billed too."""
    return Units(write=max(ceil(max(old_size, new_size) / 1024), 1))


def item_size(item):
    """Of an item in DynamoDB's wire format; 0 for none."""
    return sum(len(name.encode()) + _value_size(value) for name, value in (item or {}).items())


def _value_size(value):
    [(kind, content)] = value.items()
    match kind:
        case "S":
            return len(content.encode())
        case "B":
            return len(base64.b64decode(content))
        case "N":
            digits = "".join(map(str, Decimal(content).as_tuple().digits)).strip("0")
            return ceil(len(digits) / 2) + 1
        case "SS" | "BS" | "NS":
            return sum(_value_size({kind[0]: member}) for member in content)
        case "M":
            return 3 + len(content) + item_size(content)
        case "L":
            return 3 + len(content) + sum(map(_value_size, content))
    return 1
