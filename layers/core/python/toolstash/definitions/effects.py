"""What a tool's name, description and results say of its effects. All such guesses are made here.

To take a read for a write costs some hits, and to take a write for a read skips it. So doubt means a write.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from toolstash.definitions.jsontext import Json

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ONLY_VERBS = _set_of(
    """acknowledge activate add append approve authorize cancel clear create deactivate decrement delete
    dequeue deregister destroy disable disconnect dismiss enable enqueue erase execute forget insert
    invalidate kick kill logoff logout modify purge regenerate reject remove rename replace resend revoke
    rotate save send signout submit terminate truncate unarchive unassign unban unblock undo unfollow
    uninstall unlike unlink unlock unmark unmute unpin unpublish unregister unset unshare unstar unsubscribe
    unwatch upsert wipe"""
)
# These are also nouns or adjectives, as in `getPostUpdate` and `readReplicaSet`.
_CHANGES = _ONLY_VERBS | _set_of(
    """abort accept ack acquire adjust allocate apply archive arm assign attach ban begin block book broadcast
    bump buy capture change charge checkin checkout claim clean cleanup clone close complete configure confirm
    connect consume copy decline decrease deny deploy deposit detach disarm discard dispatch do drop duplicate
    edit emit empty enroll evict exchange exec expire finalize finish fire flush follow force fork generate
    grant hide import increase increment init initialize initiate install invite invoke join launch leave like
    lock login make mark merge migrate move mute patch pause pay perform pin place play pop post print process
    promote provision prune publish purchase push put reboot rebuild redeem refresh refund register reindex
    reload renew reopen reply rerun reserve reset resize restart restore resume retry revert rollback run
    scroll set share shutdown signin signup skip snooze start stop subscribe suspend switch sync synchronize
    toggle transfer trigger turn update upgrade upload verify vote wake withdraw write"""
)
# `views_open` opens a view, and `oauth_access` uses up a code.
_CHANGES_IF_LAST = _set_of("access completed failed open request token")
_READS = _set_of(
    """analyze ask browse calculate check compare compute count describe determine display download echo
    estimate explain fetch find get has identify inspect is list look lookup obtain preview query read
    retrieve return say search show summarize tell translate view"""
)
# Two words that are one verb of change, though the first is harmless by itself.
_PHRASAL_VERB = re.compile(r"\b(check|log|sign) (in|out|off|up)\b")
# What follows a verb in a sentence, and seldom a noun.
_OBJECTS = _set_of("a all an it its my one the their them these this your")
# What a description may have before its verb.
_PREAMBLE = re.compile(
    r"""(?: \[[^\]]*\] | \([^)]*\) | <[^>]*> | \W | deprecated\b | \w+ly\b(?<!apply)(?<!reply)
    | (?:use|call)\ this(?:\ \w+)?\ to\b
    | (?:this|the)\ (?:api|call|endpoint|function|method|operation|tool)\b
    | (?:allows?|enables?|lets?)\ (?:you|an?\ \w+|the\ \w+|users)(?:\ to)?\b
    | (?:api|endpoint|tool|used|is\ used)\ to\b | you\ can\b | will\b )*""",
    re.IGNORECASE | re.VERBOSE,
)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_MOMENTARY = re.compile(
    r"\b(random\w*|rand|nonce|dice|now|clock|uptime"
    r"|(current|server|system|local|utc|unix) (time|date|datetime|timestamp)(?! zone)"
    r"|(new|next|fresh|unique|gen) (\w+ )?(id|uuid|guid|ulid|token|otp|number))\b"
    r"|^((get|fetch|read|tell) (the |a )?)?(time|date|datetime|timestamp|today|uuid|guid|ulid|otp)s?( v)?$"
)
_CONFIRMATIONS = _set_of(
    """accepted ack acknowledged added affected created deleted done executed inserted ok okay queued received
    removed saved sent submitted succeeded success successful successfully true updated"""
)
# The members of an acknowledgement, and those of them that may be a number.
_ABOUT_A_CALL = _CONFIRMATIONS | _set_of("data detail error errors message msg response result results text")
_TALLIES = _set_of("affected changes code errcode inserted modified rowcount status")
_LONGEST_CONFIRMATION = 80


def says_it_writes(name: str, description: str = "") -> bool:
    return _name_says_it_writes(_words(name)) or _summary_says_it_writes(_summary(description))


def changes_by_itself(name: str) -> bool:
    """Whether the name is that of the time, a random value or a new ID, which no call may get twice."""
    return _MOMENTARY.search(" ".join(_words(name))) is not None


def only_acknowledges(result: Json) -> bool:
    """Whether it says that the call worked, and nothing else, as `{"ok": true}` and `Sent.` do."""
    match result:
        case None | True | "":
            return True
        case str():
            return len(result) <= _LONGEST_CONFIRMATION and not _CONFIRMATIONS.isdisjoint(_words(result))
        case [only]:
            return isinstance(only, dict) and only_acknowledges(only)
        case dict():
            return all(_is_part_of_acknowledgement(name, member) for name, member in result.items())
    return False


def _is_part_of_acknowledgement(name: str, member: Json) -> bool:
    words = _words(name)
    is_tally = not _TALLIES.isdisjoint(words)
    if isinstance(member, int) and (is_tally or name in ("ok", "error")):
        return True
    is_about_the_call = is_tally or not _ABOUT_A_CALL.isdisjoint(words)
    return is_about_the_call and only_acknowledges(member)


def _name_says_it_writes(words: Sequence[str]) -> bool:
    """The first verb decides. Nouns may come before it, as in `issueListComments` and `users_setStatus`."""
    if not _ONLY_VERBS.isdisjoint(words):
        return True
    if any(joiner in ("and", "then", "or") and word in _CHANGES for joiner, word in pairwise(words)):
        return True
    for word in words:
        if word in _READS or word in _CHANGES:
            return word in _CHANGES
    last = words[-1] if words else ""
    # `open_door` opens something, and `open_issues` only lists them.
    return last in _CHANGES_IF_LAST or ("open" in words and not last.endswith("s"))


def _summary_says_it_writes(words: Sequence[str]) -> bool:
    if not words:
        return False
    if _is_among(words[0], _CHANGES):
        return True
    # As in "Feeds the cat": a verb, and not one that is known to be harmless.
    if not _is_among(words[0], _READS) and not _OBJECTS.isdisjoint(words[1:2]):
        return True
    return any(_is_second_verb(words, place) for place in range(2, len(words)))


def _is_second_verb(words: Sequence[str], place: int) -> bool:
    """As in "Gets the next job and locks it", but not in "Lists posts and updates"."""
    word = words[place]
    if words[place - 1] not in ("and", "then", "or") or not _is_among(word, _CHANGES):
        return False
    has_object = not _OBJECTS.isdisjoint(words[place + 1 : place + 2])
    return place == 2 or has_object or _is_among(word, _ONLY_VERBS)


def _is_among(word: str, verbs: frozenset[str]) -> bool:
    """A summary may say `print` or `prints`."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    return not verbs.isdisjoint(forms)


def _summary(description: str) -> list[str]:
    """The words of the first sentence, from where its verb would be."""
    return _words(_SENTENCE_END.split(_PREAMBLE.sub("", description, count=1), maxsplit=1)[0])


def _words(text: str) -> list[str]:
    return _PHRASAL_VERB.sub(r"\1\2", " ".join(_WORD.findall(text)).lower()).split()
