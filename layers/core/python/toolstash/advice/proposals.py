"""What advice is made of."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from toolstash import admin_models
from toolstash.advice.backtest import Backtest
from toolstash.definitions.jsontext import Json, JsonObject


class Change(NamedTuple):
    """Sets the whole value at a place in a definition. None removes it."""

    path: tuple[str, ...]
    value: Json


@dataclass(frozen=True)
class Proposal:
    id: str
    tool: str | None
    summary: str
    evidence: list[str]
    changes: list[Change]
    # The IDs of the proposals without which it isn't safe.
    needs: list[str] = field(default_factory=list)

    def as_json(self) -> admin_models.Proposal:
        return {
            "id": self.id,
            "tool": self.tool,
            "summary": self.summary,
            "evidence": self.evidence,
            "changes": [{"path": list(path), "value": value} for path, value in self.changes],
            "needs": self.needs,
        }


@dataclass(frozen=True)
class Contradiction:
    """Something that the definition says and the history denies."""

    tool: str | None
    message: str
    # The latest calls whose results show it.
    calls: list[str]
    # For a write, the records that it lacks.
    records: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Note:
    tool: str | None
    message: str


@dataclass(frozen=True)
class Advice:
    # With every proposal applied.
    definition: JsonObject
    backtest: Backtest
    before: Backtest
    proposals: list[Proposal]
    contradictions: list[Contradiction]
    notes: list[Note]

    def as_json(self) -> admin_models.Proposed:
        return {
            "definition": self.definition,
            "backtest": self.backtest.as_json(),
            "before": self.before.as_json(),
            "proposals": [proposal.as_json() for proposal in self.proposals],
            "contradictions": [
                {"tool": each.tool, "message": each.message, "calls": each.calls, "records": each.records}
                for each in self.contradictions
            ],
            "notes": [{"tool": note.tool, "message": note.message} for note in self.notes],
        }


def applied(document: JsonObject, proposals: Iterable[Proposal]) -> JsonObject:
    for proposal in proposals:
        for path, value in proposal.changes:
            document = _with_value(document, path, value)
    return document


def _with_value(document: JsonObject, path: Sequence[str], value: Json) -> JsonObject:
    name, *rest = path
    if rest:
        return document | {name: _with_value(document[name], rest, value)}
    return (
        {key: member for key, member in document.items() if key != name}
        if value is None
        else document | {name: value}
    )
