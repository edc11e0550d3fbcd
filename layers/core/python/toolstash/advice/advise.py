"""Advice: what the history says should be declared and reused, held to a backtest of the whole."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from toolstash.advice.accounts import accounts_proposal, changes_across_accounts
from toolstash.advice.backtest import Backtest, Figures, backtest, snapshot_of
from toolstash.advice.declarations import Declarations, declare
from toolstash.advice.evidence import kept_reach, missing_records, reach_evidence
from toolstash.advice.history import History
from toolstash.advice.links import Links
from toolstash.advice.listing import listing_proposal
from toolstash.advice.prefetch import PrefetchAdviser
from toolstash.advice.proposals import Advice, Change, Contradiction, Note, Proposal, applied
from toolstash.advice.reach import is_declared
from toolstash.advice.reuse import reuse_proposal
from toolstash.advice.studies import study_reads
from toolstash.definitions.wording import count, listed, span
from toolstash.rules.snapshots import Snapshot

# Hundreds of reads and writes make more pairs than anyone would read, or a reply could hold.
_MOST_SENTENCES = 500


def advise(snapshot: Snapshot, history: History, has_time: Callable[[], bool] = lambda: True) -> Advice:
    """Once `has_time` says no, the reads that are left get a note in place of advice."""
    adviser, before = _Adviser(snapshot, history, has_time), backtest(snapshot, history)
    while True:
        proposals, contradictions = adviser.propose()
        definition = applied(snapshot.document, proposals)
        after = backtest(snapshot_of(definition), history) if proposals else before
        if not adviser.withdraw_failures(after):
            break
    prefetching = PrefetchAdviser(definition, history, adviser.studies)
    with_rules = prefetching.propose(proposals, after, adviser.needs, has_time)
    if with_rules != proposals:
        definition = applied(snapshot.document, with_rules)
        after = backtest(snapshot_of(definition), history)
    reused = {each.tool for each in with_rules if each.id.startswith("reuse:") and each not in proposals}
    notes = [note for note in adviser.notes() if note.tool not in reused]
    proposals = with_rules
    if listing := listing_proposal(snapshot, history):
        definition, proposals = applied(definition, [listing]), [*with_rules, listing]
    return Advice(definition, after, before, proposals, contradictions, [*notes, *prefetching.notes()])


class _Adviser:
    def __init__(self, snapshot: Snapshot, history: History, has_time: Callable[[], bool]) -> None:
        self._snapshot, self._history, self._tools = snapshot, history, snapshot.tools
        self._links = Links(snapshot, history)
        self.studies = study_reads(snapshot, history, self._links, has_time)
        # The proposals without which no new reuse is safe.
        self.needs: list[str] = []
        # Only an undeclared read is sure to be reached by the records that others report.
        has_webhooks = any(webhook.records for webhook in snapshot.definition.webhooks.values())
        self._left_undeclared = {
            name
            for name in self.studies
            if self._tools[name].records_read is None
            and (has_webhooks or any(call.reported for call in history.calls_of[name]))
        }

    def propose(self) -> tuple[list[Proposal], list[Contradiction]]:
        snapshot, studies = self._snapshot, self.studies.values()
        telling = (study for study in studies if study.is_telling and not self._tools[study.name].does_both)
        reach = {study.name: study.findings.reach for study in telling}
        reused = {
            each for study in studies if study.reuse is not None for each in snapshot.may_call(study.name)
        }
        to_narrow = (reused & reach.keys()) - self._left_undeclared
        if any(tool.does_both and tool.reads for tool in self._tools.values()):
            # A write that began to declare its records would no longer reach that tool's results.
            to_narrow = set()
        declarations = declare(self._tools, reach, to_narrow)
        missing, crossing = list(self._missing(declarations)), changes_across_accounts(snapshot, studies)
        accounts = accounts_proposal(snapshot, studies, self._history)
        proposals = [self._records(declarations, missing), accounts]
        # Until it is mended, a declaration that is wrong would give wrong hits.
        self.needs = [*(["records"] if missing else []), *(["accounts"] if crossing else [])]
        are_accounts_parted = accounts is not None and not crossing
        for study in studies:
            lives_longer = are_accounts_parted or self._is_narrowed(study.name, declarations)
            proposals.append(
                reuse_proposal(snapshot, study.name, study.reuse, study.verdict, self.needs, lives_longer)
            )
        return [each for each in proposals if each], [*missing, *crossing, *self._long_ttls()]

    def withdraw_failures(self, found: Backtest) -> bool:
        """Take back reuse that gave a wrong answer, and new reuse that gave no hit. True if there was any."""
        reusing = [study for study in self.studies.values() if study.reuse is not None]
        for study in reusing:
            figures, plan = found.tools.get(study.name, Figures()), self._snapshot.plans[study.name].for_reads
            if figures.wrong and not plan.fills:
                study.give_up_reuse(f"Its backtest gave {count(figures.wrong, 'wrong answer')}.")
            elif not figures.hits and not plan.tool.reuse:
                study.give_up_reuse("It would have had no hit: each repeat came late, or after a write.")
        return any(study.reuse is None for study in reusing)

    def notes(self) -> Iterator[Note]:
        if not self._history.calls:
            yield Note(None, "Too little history: the agent has had no calls.")
        elif not self.studies:
            yield Note(
                None, "No tool that was called counts as a read. Say `read_only: true` of any that is."
            )
        for name, study in self.studies.items():
            is_stopped = self._tools[name].reuse and study.reuse is None
            if study.verdict.ttl is None and not is_stopped:
                yield Note(name, study.verdict.why)
        left = [f"`{name}`" for name in sorted(self._left_undeclared) if self.studies[name].reuse is not None]
        if left:
            why = "webhooks or /invalidate report changes, and only you know which records those name"
            yield Note(None, f"No `reads` are proposed for {listed(left)}: {why}.")
        if blind := [f"`{name}`" for name in self._tools if self._links.is_blind(name)]:
            yield Note(None, f"The history lacks the arguments of {listed(blind)}, which records need.")

    def _is_narrowed(self, name: str, declarations: Declarations) -> bool:
        return not declarations.narrowed.isdisjoint(self._snapshot.may_call(name))

    def _records(self, declarations: Declarations, missing: list[Contradiction]) -> Proposal | None:
        tools, records = self._tools, declarations.records
        if not records:
            return None
        evidence = [each.message for each in missing]
        for name in (name for name in tools if name in declarations.narrowed):
            reach = self.studies[name].findings.reach
            learnt = {write: reach[write] for write in reach if not is_declared(tools[name], tools[write])}
            evidence += reach_evidence(name, learnt)
        evidence += [kept_reach(name, writes) for name, writes in self._unstudied(declarations).items()]
        if len(evidence) > _MOST_SENTENCES:
            evidence[_MOST_SENTENCES:] = [f"And {len(evidence) - _MOST_SENTENCES:,} more such findings."]
        changes = [
            Change(("tools", name, "writes" if tools[name].is_write else "reads"), names)
            for name, names in records.items()
        ]
        summary = f"Declare records for {count(len(records), 'tool')}"
        return Proposal("records", None, summary, evidence, changes)

    def _unstudied(self, declarations: Declarations) -> dict[str, list[str]]:
        """By read, the writes that get a record for it which no finding accounts for."""
        writes_of = defaultdict(list)
        for name, write in declarations.added:
            is_learnt = name in declarations.narrowed and write in self.studies[name].findings.reach
            if not (is_learnt or is_declared(self._tools[name], self._tools[write])):
                writes_of[name].append(write)
        return writes_of

    def _missing(self, declarations: Declarations) -> Iterator[Contradiction]:
        for (name, write), records in declarations.added.items():
            if is_declared(self._tools[name], self._tools[write]):
                study, own = self.studies[name], self._tools[name].reads or ()
                causes = study.findings.reach[write].causes
                cause = max(causes, key=lambda each: (each.is_blamed, each.changed.bit_count()))
                has_own = all(each.link.read in own for each in causes)
                message = missing_records(name, write, cause, records, has_own)
                yield Contradiction(write, message, study.latest_calls(cause.changed), records)

    def _long_ttls(self) -> Iterator[Contradiction]:
        for name, study in self.studies.items():
            ttl, drift = self._snapshot.ttl(name), study.verdict.drift
            if ttl and drift is not None and drift < ttl:
                message = f"`{name}` keeps results for {span(ttl)}, but one changed within {span(drift)}"
                calls = study.latest_calls(study.findings.unexplained)
                yield Contradiction(name, f"{message}, and no write explains that.", calls)
