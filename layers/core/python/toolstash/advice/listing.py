"""Advice for an agent whose model searches for tools: list those that it nearly always ends up finding."""

from collections import Counter

from toolstash.advice.history import History
from toolstash.advice.patterns import LEAST_ASKERS
from toolstash.advice.proposals import Change, Proposal
from toolstash.definitions.wording import count
from toolstash.rules.snapshots import Snapshot

# A listed tool is read on every turn of every conversation. A search costs a turn, and brings five tools.
_WORTH_LISTING = 0.5
_MOST_LISTED = 20


def listing_proposal(snapshot: Snapshot, history: History) -> Proposal | None:
    uses = dict.fromkeys((call.tool, call.asker) for call in history.calls if call.tool in snapshot.tools)
    askers = len({asker for _, asker in uses})
    wanted = {
        name: users
        for name, users in Counter(name for name, _ in uses).most_common(_MOST_LISTED)
        if users >= max(LEAST_ASKERS, _WORTH_LISTING * askers)
        and not (snapshot.is_listed(name) or snapshot.tools[name].internal)
    }
    if not wanted:
        return None
    return Proposal(
        "listing",
        None,
        f"List {count(len(wanted), 'tool')} from the start, to spare the model a search",
        [
            f"`{name}` was called by {wanted[name]:,} of {askers:,} people or conversations."
            for name in wanted
        ],
        [Change(("for_models", "always"), [*snapshot.definition.for_models.always, *wanted])],
    )
