"""Advice: what the history says should be declared and reused, held to a backtest of the whole."""

from collections.abc import Iterator
from dataclasses import dataclass

from toolstash.advice.backtest import Backtest, backtest, snapshot_of
from toolstash.advice.declarations import Declarations, declare
from toolstash.advice.evidence import missing_records, reach_evidence
from toolstash.advice.history import History
from toolstash.advice.links import Links
from toolstash.advice.proposals import Advice, Change, Contradiction, Note, Proposal, applied
from toolstash.advice.reach import ENOUGH, Findings, is_declared, learn
from toolstash.advice.repeats import Repeat, of_like_tools, repeats_by_tool
from toolstash.advice.reuse import Verdict, judge_reuse
from toolstash.advice.sightings import RepeatSet, Sightings, Writes, members
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.wording import count, listed, span
from toolstash.rules.snapshots import Snapshot

VERIFY = 0.02
_MOST_CALLS_NAMED = 3


@dataclass
class _Read:
    """One read tool, and what is to become of it."""

    name: str
    repeats: list[Repeat]
    findings: Findings
    verdict: Verdict
    # Its `reuse` once the advice is taken.
    reuse: JsonObject | None = None

    def calls(self, repeats: RepeatSet) -> list[str]:
        return [
            self.repeats[number].second.id for number in list(members(repeats))[: -_MOST_CALLS_NAMED - 1 : -1]
        ]


def advise(snapshot: Snapshot, history: History) -> Advice:
    adviser, before = _Adviser(snapshot, history), backtest(snapshot, history)
    while True:
        proposals, contradictions = adviser.propose()
        definition = applied(snapshot.document, proposals)
        after = backtest(snapshot_of(definition), history) if proposals else before
        if not adviser.withdraw_failures(after):
            return Advice(definition, after, before, proposals, contradictions, list(adviser.notes()))


class _Adviser:
    def __init__(self, snapshot: Snapshot, history: History) -> None:
        self._snapshot, self._history, self._tools = snapshot, history, snapshot.tools
        self._called = {call.tool for call in history.all_calls}
        self._links, writes = Links(snapshot, history), Writes(snapshot, history)
        repeats = repeats_by_tool(snapshot, history)
        borrowed = of_like_tools(snapshot, repeats)
        self._reads = {
            name: self._learn(name, repeats[name], borrowed.get(name, []), writes)
            for name in self._tools
            if name in self._called and not (snapshot.may_write(name) or snapshot.makes_credential(name))
        }
        # Only an undeclared read is sure to be reached by the records that others report.
        has_webhooks = any(webhook.records for webhook in snapshot.definition.webhooks.values())
        reported = {call.tool for call in history.all_calls if call.reported}
        self._left_undeclared = {
            name
            for name in self._reads
            if self._tools[name].reads is None and (has_webhooks or name in reported)
        }

    def propose(self) -> tuple[list[Proposal], list[Contradiction]]:
        # Where a result changes by itself, the blame that writes got may be chance.
        reach = {
            name: read.findings.reach
            for name, read in self._reads.items()
            if read.repeats and (read.reuse or read.verdict.drift is None)
        }
        reused = {
            each for name, read in self._reads.items() if read.reuse for each in self._snapshot.may_call(name)
        }
        declarations = declare(self._tools, reach, (reused & reach.keys()) - self._left_undeclared)
        missing = list(self._missing_records(declarations))
        accounts, across_accounts = self._accounts()
        proposals = [*self._records(declarations, missing), *accounts]
        # Without its mending, a declaration that is wrong would give wrong hits.
        needs = [*(["records"] if missing else []), *(["accounts"] if across_accounts else [])]
        for read in self._reads.values():
            proposals += self._reuse(read, needs, self._is_touched(read.name, declarations) or bool(accounts))
        return proposals, [*missing, *across_accounts, *self._long_ttls()]

    def withdraw_failures(self, found: Backtest) -> bool:
        """Take back reuse that gave a wrong answer, and new reuse that gave no hit. True if there was any."""
        has_withdrawn = False
        for name, read in self._reads.items():
            figures, plan = found.tools.get(name), self._snapshot.plans[name]
            if not (read.reuse and figures) or plan.fills:
                continue
            if figures.wrong:
                why = f"Its backtest gave {count(figures.wrong, 'wrong answer')}."
            elif not figures.hits and not plan.tool.reuse:
                why = "It would have had no hit: each repeat came late, or after a write that may reach it."
            else:
                continue
            read.reuse, read.verdict, has_withdrawn = None, read.verdict._replace(ttl=None, why=why), True
        return has_withdrawn

    def notes(self) -> Iterator[Note]:
        if not self._history.calls:
            yield Note(None, "Too little history: the agent has had no calls.")
        elif not self._reads:
            yield Note(
                None, "No tool that was called counts as a read. Say `read_only: true` of those that are."
            )
        for name, read in self._reads.items():
            if read.verdict.ttl is None and (read.reuse or not self._tools[name].reuse):
                yield Note(name, read.verdict.why)
        reused = [
            name
            for name, read in self._reads.items()
            if read.reuse and not self._tools[name].kind.is_composite
        ]
        if left := [f"`{name}`" for name in reused if name in self._left_undeclared]:
            why = "webhooks or /invalidate report changes, and only you know which records those name"
            yield Note(None, f"No `reads` are proposed for {listed(left)}: {why}.")
        if blind := [
            f"`{name}`" for name in self._tools if name in self._called and self._links.is_blind(name)
        ]:
            yield Note(
                None,
                f"The history lacks the arguments of {listed(blind)}, so no records were learnt for them.",
            )

    def _learn(self, name: str, repeats: list[Repeat], borrowed: list[Repeat], writes: Writes) -> _Read:
        findings = Findings()
        if repeats:
            findings = learn(name, Sightings(writes, name, repeats, borrowed), writes, self._links)
        verdict = judge_reuse(repeats, [repeats[number] for number in members(findings.unexplained)])
        tool = self._tools[name]
        if not tool.reuse and (tool.approval or tool.context == "fresh"):
            setting = "approval: true" if tool.approval else "context: fresh"
            verdict = verdict._replace(ttl=None, why=f"It has `{setting}`, so it is to run each time.")
        return _Read(name, repeats, findings, verdict, self._wanted_reuse(name, verdict))

    def _wanted_reuse(self, name: str, verdict: Verdict) -> JsonObject | None:
        plan, written = self._snapshot.plans[name], self._written_reuse(name)
        if written is None:
            return {"ttl": verdict.ttl} if verdict.ttl else None
        ttl = self._snapshot.ttl(name) or 0
        is_contradicted = verdict.drift is not None and verdict.drift < ttl
        if verdict.ttl is None or (plan.fills and is_contradicted):
            # Other tools may need the cache that it fills.
            return None if is_contradicted and not plan.fills else written
        wanted = {
            setting: value for setting, value in written.items() if (setting, value) != ("mode", "shadow")
        }
        if verdict.drift is None:
            is_ttl_off = verdict.ttl > ttl and verdict.held_for >= ttl
        else:
            is_ttl_off = verdict.ttl < ttl and (is_contradicted or plan.in_shadow)
        return wanted | ({"ttl": verdict.ttl} if is_ttl_off and not plan.fills else {})

    def _written_reuse(self, name: str) -> JsonObject | None:
        reuse: JsonObject | None = self._snapshot.document["tools"][name].get("reuse")
        return reuse

    def _is_touched(self, name: str, declarations: Declarations) -> bool:
        """Whether new records let more of its results live."""
        tools = self._tools
        return any(
            not (reach.is_always or is_declared(tools[each], tools[write]))
            and {each, write} & declarations.records.keys()
            for each in self._snapshot.may_call(name)
            if each in self._reads
            for write, reach in self._reads[each].findings.reach.items()
        )

    def _reuse(self, read: _Read, needs: list[str], is_touched: bool) -> Iterator[Proposal]:
        name, tool, written = read.name, self._tools[read.name], self._written_reuse(read.name)
        if read.reuse == written and not (written is not None and is_touched):
            return
        if read.reuse is None:
            changes = [Change(("tools", name, "reuse"), None)]
            if tool.read_only is None and tool.kind.why_a_write:
                changes.append(Change(("tools", name, "read_only"), True))
            yield Proposal(f"reuse:{name}", name, f"Stop reusing `{name}`", [read.verdict.why], changes)
            return
        is_checked = read.reuse.get("verify") or read.reuse.get("mode") == "shadow"
        reuse = read.reuse if is_checked else read.reuse | {"verify": VERIFY}
        if reuse == written:
            return
        lasting = f" for {span(reuse['ttl'])}" if reuse.get("ttl") else ""
        summary = f"Reuse `{name}`{lasting}, and verify {reuse['verify']:.0%} of its hits"
        evidence = [read.verdict.why]
        if read.reuse == written:
            summary = f"Verify {VERIFY:.0%} of the hits of `{name}`"
            evidence = ["Its results will outlive more writes, and a check shows if that is ever wrong."]
        yield Proposal(
            f"reuse:{name}", name, summary, evidence, [Change(("tools", name, "reuse"), reuse)], needs
        )

    def _records(self, declarations: Declarations, missing: list[Contradiction]) -> Iterator[Proposal]:
        tools, records = self._tools, declarations.records
        if not records:
            return
        evidence = [each.message for each in missing]
        for name, read in self._reads.items():
            learnt = {
                write: reach
                for write, reach in read.findings.reach.items()
                if not is_declared(tools[name], tools[write]) and {name, write} & records.keys()
            }
            if read.repeats and (name in records or tools[name].reads):
                evidence += reach_evidence(name, learnt)
        changes = [
            Change(("tools", name, "writes" if tools[name].is_write else "reads"), names)
            for name, names in records.items()
        ]
        yield Proposal(
            "records", None, f"Declare records for {count(len(records), 'tool')}", evidence, changes
        )

    def _missing_records(self, declarations: Declarations) -> Iterator[Contradiction]:
        for (name, write), records in declarations.added.items():
            if is_declared(self._tools[name], self._tools[write]):
                read = self._reads[name]
                reach = read.findings.reach[write]
                has_own = all(cause.link.read in (self._tools[name].reads or ()) for cause in reach.causes)
                calls = read.calls(max((cause.changed for cause in reach.causes), key=int.bit_count))
                yield Contradiction(
                    write, missing_records(name, write, reach, records, has_own), calls, records
                )

    def _long_ttls(self) -> Iterator[Contradiction]:
        for name, read in self._reads.items():
            ttl, drift = self._snapshot.ttl(name), read.verdict.drift
            if ttl and drift is not None and drift < ttl:
                message = f"`{name}` keeps results for {span(ttl)}, but one changed within {span(drift)}"
                calls = read.calls(read.findings.unexplained)
                yield Contradiction(name, f"{message}, and no write explains that.", calls)

    def _accounts(self) -> tuple[list[Proposal], list[Contradiction]]:
        reads = [read for read in self._reads.values() if read.reuse or read.verdict.drift is None]
        crossed = [read for read in reads if read.findings.changed_by_others]
        if self._snapshot.definition.accounts == "separate":
            contradictions = [
                Contradiction(
                    read.name,
                    f"Accounts are `separate`, but `{read.name}` changed "
                    f"{count(read.findings.changed_by_others.bit_count(), 'time')} "
                    "after another account's write.",
                    read.calls(read.findings.changed_by_others),
                )
                for read in crossed
            ]
            evidence, changes = [each.message for each in contradictions], [Change(("accounts",), "shared")]
            proposal = Proposal("accounts", None, "Let a write reach every account", evidence, changes)
            return [proposal] if crossed else [], contradictions
        # Writes that change a result in their own account, and not in others, show that the data is apart.
        written = [read for read in reads if read.findings.is_changed_by_writes]
        spared = {read.name: read.findings.held_despite_others.bit_count() for read in written}
        is_shared_widely = any(
            tool.reuse and tool.reuse.share == "environment" for tool in self._tools.values()
        )
        is_shown = any(read.reuse for read in written) and min(spared.values()) >= ENOUGH
        if crossed or is_shared_widely or not is_shown:
            return [], []
        evidence = [
            f"`{name}` held in {count(held, 'repeat')} with a write between that would have changed it, "
            "had that been its own account's."
            for name, held in spared.items()
        ]
        evidence.append("No change needed another account's write. Only you can know that none ever will.")
        changes = [Change(("accounts",), "separate")]
        return [Proposal("accounts", None, "Let a write reach only its own account", evidence, changes)], []
