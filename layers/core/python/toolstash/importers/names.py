"""Names for imported tools and parameters."""

import hashlib
import re
import unicodedata
from collections.abc import Container, Sequence

from toolstash.definitions.base import NAME_PATTERN

_LONGEST = 64


def valid_name(text: str) -> str:
    """A name that toolstash and every model vendor accept. One that is valid already is kept."""
    if re.fullmatch(NAME_PATTERN, text):
        return text
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", unaccented).strip("_-")
    name = name if name[:1].isalpha() else f"_{name}"
    if name == "_" or len(name) > _LONGEST:
        # A digest of the whole keeps it apart from its neighbours, and the same at the next import.
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
        return f"{name[: _LONGEST - 7].rstrip('_')}_{digest}"
    return name


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name[: _LONGEST - len(str(number)) - 1]}_{number}"
    return candidate


def distinct_names(wanted: Sequence[str], reserved: Sequence[str] = ()) -> list[str]:
    """A valid name for each. A name that is valid already is never lost to one that had to be mended."""
    taken, names = set(reserved), {}
    for index in sorted(range(len(wanted)), key=lambda index: valid_name(wanted[index]) != wanted[index]):
        names[index] = unused_name(valid_name(wanted[index]), taken)
        taken.add(names[index])
    return [names[index] for index in range(len(wanted))]
