"""Names for imported tools and parameters, and what a name says about a tool's effects."""

import hashlib
import re
import unicodedata
from collections.abc import Container, Sequence

from toolstash.definitions.base import NAME_PATTERN

_LONGEST = 64
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CHANGES = _set_of(
    """activate add append approve authorize cancel create deactivate decrement delete destroy disable
    disconnect dismiss enable erase execute increment insert invalidate kick kill login logout modify purge
    reboot regenerate reject remove rename replace resend reset restart revoke rotate send signout submit
    terminate toggle truncate unarchive unassign unban unblock unfollow uninstall unlink unlock unpin
    unpublish unregister unset unshare unstar unsubscribe update upsert wipe write"""
)
# Also nouns or adjectives, as in `getMergeBase` and `readReplicaSet`.
_MAY_CHANGE = _set_of(
    """accept ack acknowledge apply archive assign attach ban block buy change charge clear clone close
    complete confirm connect consume copy decline deploy dequeue detach dispatch drop edit enqueue exchange
    exec flush follow generate grant import install invite invoke join leave lock mark merge migrate move mute
    patch pause pay pin pop post publish purchase push put redeem refresh refund register renew reopen reply
    restore resume retry revert rollback run save set share start stop subscribe suspend sync transfer trigger
    upgrade upload vote"""
)
# `views_open` opens a view, and `open_nodes` reads nodes.
_CHANGES_IF_LAST = _set_of("access completed failed open request token")
_READS = _set_of(
    """check compare count describe download fetch find get has history info is list lookup query read
    retrieve search show status"""
)


def has_verb_of_change(name: str) -> bool:
    """A word that may be a noun counts only where no verb of reading accounts for it."""
    words = [word.lower() for word in _WORD.findall(name)]
    if not _CHANGES.isdisjoint(words):
        return True
    if _READS.isdisjoint(words):
        return not (_MAY_CHANGE.isdisjoint(words) and _CHANGES_IF_LAST.isdisjoint(words[-1:]))
    return any(
        word in _MAY_CHANGE and (joiner in ("and", "then") or (joiner == "or" and before in _READS))
        for before, joiner, word in zip(words, words[1:], words[2:], strict=False)
    )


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
