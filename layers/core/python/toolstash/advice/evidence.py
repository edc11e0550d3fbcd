"""What was learnt of a read and a write, in sentences."""

from collections.abc import Iterator, Mapping, Sequence

from toolstash.advice.links import PERSON, Link
from toolstash.advice.reach import Cause, Reach
from toolstash.definitions.wording import count, either, listed


def reach_evidence(read: str, reach: Mapping[str, Reach]) -> Iterator[str]:
    """A sentence for each write that reaches it, one for those that never do, and one for the rest."""
    unknown, harmless = [], []
    for write, found in reach.items():
        blamed = [cause for cause in found.causes if cause.is_blamed]
        assumed = [cause.link for cause in found.causes if not cause.is_blamed]
        held = f"the result held in {count(found.harmless, 'repeat')}"
        held += f" ({found.borrowed:,} of a tool with the same parameters)" if found.borrowed else ""
        if found.is_always and not blamed:
            unknown.append(f"`{write}`")
        elif found.is_always:
            yield f"`{write}` changes `{read}`, and no narrower record is safe yet: {_seen(blamed[0])}."
        elif blamed:
            also = f" It is also assumed to reach it {_where(assumed)}." if assumed else ""
            causes = "; and ".join(f"{_where([cause.link])}: {_seen(cause)}" for cause in blamed)
            yield f"`{write}` changes `{read}` {causes}.{also} With its other calls between, {held}."
        elif assumed:
            yield f"`{write}` is assumed to reach `{read}` only {_where(assumed)}: with it between, {held}."
        else:
            harmless.append(f"`{write}` ({count(found.harmless, 'repeat')})")
    if harmless:
        pooled = any(found.borrowed and not found.causes for found in reach.values())
        also = " The counts include tools with the same parameters." if pooled else ""
        yield f"The result of `{read}` stayed the same across these writes: {listed(harmless)}.{also}"
    if unknown:
        yield f"Too seldom seen to be harmless, and so still assumed to reach `{read}`: {listed(unknown)}."


def kept_reach(read: str, writes: Sequence[str]) -> str:
    """For writes that get a record only so that they go on reaching a read, as they did undeclared."""
    names = listed([f"`{write}`" for write in writes])
    return f"Not shown to be harmless, and so given a record that still reaches `{read}`: {names}."


def missing_records(read: str, write: str, cause: Cause, records: Sequence[str], has_own: bool) -> str:
    """`has_own` says that the read names those records already."""
    verb = "changes" if cause.is_blamed else "may change"
    names = listed([f"`{record}`" for record in records])
    remedy = f"Add {names} to its `writes`." if has_own else f"Both need a record for that, such as {names}."
    return f"`{write}` {verb} `{read}`, but doesn't reach it: {_seen(cause)}. {remedy}"


def _seen(cause: Cause) -> str:
    changed = cause.changed.bit_count()
    repeats = count(changed + cause.held.bit_count(), "repeat")
    return f"the result changed in {changed:,} of {repeats} with such a write between"


def _where(links: Sequence[Link]) -> str:
    return either([_condition(link) for link in links])


def _condition(link: Link) -> str:
    if link.read == link.write == PERSON:
        return "for the same person"
    if link.kind == "record":
        return f"through the record `{link.read}`"
    if link.read == link.write:
        return f"where {_named(link.read)} is the same"
    return f"where the write's {_named(link.write)} is the read's {_named(link.read)}"


def _named(placeholder: str) -> str:
    return "person" if placeholder == PERSON else f"`{placeholder.strip('{}')}`"
