"""The skeleton of a long result: its shape and its short values, where the next call's arguments may be."""

from collections import deque
from itertools import islice

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json

_CHARACTERS = 6_000
_LONGEST_TEXT = 64
_MOST_MEMBERS = 100


def skeleton_of(result: Json) -> Json:
    """As much as there is room for, from the top down. Whatever it has is at its place in the result."""
    if not isinstance(result, dict | list):
        return None
    skeleton, room = type(result)(), _CHARACTERS
    unfilled = deque([(result, skeleton)])
    while unfilled and room > 0:
        whole, part = unfilled.popleft()
        if isinstance(whole, list):
            members = enumerate(whole[: limits.RULE_PREFETCHES])
        else:
            members = islice(whole.items(), _MOST_MEMBERS)  # type: ignore[assignment]
        for step, member in members:
            kept = member
            if isinstance(member, dict | list):
                kept = type(member)()
                unfilled.append((member, kept))
            elif len(str(member)) > _LONGEST_TEXT:
                kept = None
            if isinstance(part, list):
                part.append(kept)
            elif kept not in (None, "") and len(str(step)) <= _LONGEST_TEXT:
                part[step] = kept
            else:
                continue
            room -= len(f'"{step}":"{kept}",')
    return skeleton
