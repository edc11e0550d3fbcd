"""Whether a write should reach every account, or only its own."""

from collections.abc import Collection

from toolstash.advice.history import History
from toolstash.advice.proposals import Change, Contradiction, Proposal
from toolstash.advice.reach import ENOUGH
from toolstash.advice.studies import Study
from toolstash.definitions.wording import count
from toolstash.rules.snapshots import Snapshot


def changes_across_accounts(snapshot: Snapshot, studies: Collection[Study]) -> list[Contradiction]:
    """What speaks against `accounts: separate`, if the agent has that."""
    found = []
    for study in studies if snapshot.definition.accounts == "separate" else ():
        if study.is_telling and (changed := study.findings.changed_by_others):
            times = count(changed.bit_count(), "time")
            message = (
                f"Accounts are `separate`, but `{study.name}` changed {times} after another one's write."
            )
            found.append(Contradiction(study.name, message, study.latest_calls(changed)))
    return found


def accounts_proposal(snapshot: Snapshot, studies: Collection[Study], history: History) -> Proposal | None:
    if contradictions := changes_across_accounts(snapshot, studies):
        evidence, change = [each.message for each in contradictions], Change(("accounts",), "shared")
        return Proposal("accounts", None, "Let a write reach every account", evidence, [change])
    # Under separate accounts, a webhook's URL or an /invalidate that names no account would get 400.
    if snapshot.definition.webhooks or any(call.reported for call in history.all_calls):
        return None
    is_one_for_all = any(tool.reuse and tool.reuse.share == "environment" for tool in snapshot.tools.values())
    telling = [study for study in studies if study.is_telling]
    if snapshot.definition.accounts == "separate" or is_one_for_all or not _are_apart(telling):
        return None
    evidence = [
        f"`{study.name}` held in {count(study.findings.held_despite_others.bit_count(), 'repeat')} "
        "across another account's write, of a kind that changes it in its own."
        for study in telling
        if study.findings.is_changed_by_writes
    ]
    evidence.append(
        "No change needed another account's write. Of calls that weren't made, only you can know."
    )
    change = Change(("accounts",), "separate")
    return Proposal("accounts", None, "Let a write reach only its own account", evidence, [change])


def _are_apart(studies: list[Study]) -> bool:
    """Writes that change a result in their own account must have left it alone in others.

    So must each write that is only assumed to reach a result, since it would no longer do that either.
    """
    written = [study for study in studies if study.findings.is_changed_by_writes]
    kept = [
        reach
        for study in studies
        if study.reuse is not None
        for reach in study.findings.reach.values()
        if reach.causes
    ]
    return (
        any(study.reuse is not None for study in written)
        and not any(study.findings.changed_by_others for study in studies)
        and all(study.findings.held_despite_others.bit_count() >= ENOUGH for study in written)
        and all(reach.harmless_from_others >= ENOUGH for reach in kept)
    )
