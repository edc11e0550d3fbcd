"""Reading a conversation back, with no more work than its budget can show."""

import json
import time
from collections.abc import Iterator
from itertools import islice

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.scope import Scope
from toolstash.rules.basis import changes
from toolstash.rules.context import Entry, Shown, budget_for, compose
from toolstash.rules.times import iso
from toolstash.services.access import Session
from toolstash.services.facts import Facts
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.conversations import SavedCall, conversation_key
from toolstash.store.items import Address

# Counting further would take work in proportion to the conversation.
MOST_DROPPED_COUNTED = 1_000


def read_context(session: Session, scope: Scope, conversation: str, tokens: int) -> JsonObject:
    store, budget = session.runtime.store, budget_for(tokens)
    key = conversation_key(session.snapshot.uid, scope, conversation)
    reader = _Reader(Facts(store, session.snapshot, scope, conversation, session.reading), key)
    text, shown = compose(reader.newest_first(page_size=min(max(budget // 500, 4), 100)), budget, time.time())
    dropped = 0
    if reader.offered > len(shown):
        passed = len(shown) + reader.withheld
        dropped = max(store.conversations.count(key, passed + MOST_DROPPED_COUNTED) - passed, 1)
    with tolerating_store_trouble("tidying a conversation"):
        store.conversations.forget(reader.leftovers)
    return {"text": text, "budget": budget, "dropped": dropped, "entries": [_listed(each) for each in shown]}


def delete_context(session: Session, scope: Scope, conversation: str) -> None:
    session.runtime.store.conversations.delete(conversation_key(session.snapshot.uid, scope, conversation))


class _Reader:
    def __init__(self, facts: Facts, key: str) -> None:
        self._facts, self._key = facts, key
        self.offered = self.withheld = 0
        # Repeats that ran side by side can't replace each other when they are saved.
        self.leftovers: list[Address] = []

    def newest_first(self, page_size: int) -> Iterator[Entry]:
        facts, seen = self._facts, set()
        stored = facts.store.conversations.newest_first(self._key, page_size)
        while page := list(islice(stored, page_size)):
            facts.reading.fetch(facts.addresses(name for saved in page for name in saved.about["basis"]))
            for saved in page:
                if saved.slot in seen:
                    self.leftovers.append(saved.address)
                elif self._is_withheld(saved.about["tool"]):
                    self.withheld += 1
                else:
                    self.offered += 1
                    yield self._entry(saved)
                seen.add(saved.slot)

    def _is_withheld(self, name: str) -> bool:
        """An edit may have taken the tool's results away from the model since they were saved."""
        snapshot = self._facts.snapshot
        return name in snapshot.tools and (snapshot.is_hidden(name) or snapshot.tools[name].context == "skip")

    def _entry(self, saved: SavedCall) -> Entry:
        about, tool = saved.about, self._facts.snapshot.tools.get(saved.about["tool"])
        if about["wrote"]:
            guidance = "done"
        elif not tool or about["overtaken"] or changes(about["basis"], self._facts.observe(about["basis"])):
            guidance = "outdated"
        else:
            guidance = tool.context
        content = self._facts.store.payloads.load(saved.content, saved.address)
        note = tool.context_note if tool else None
        return Entry(
            about["tool"],
            content["arguments"],
            content["result"],
            about["fetched_at"],
            guidance,
            note,
            content["cut"],
        )


def _listed(shown: Shown) -> JsonObject:
    entry = shown.entry
    return {
        "tool": entry.tool,
        "arguments": _whole_or_start(entry.arguments, len(shown.text)),
        "fetched_at": iso(entry.fetched_at),
        "truncated": shown.truncated,
        "outdated": entry.guidance == "outdated",
    }


def _whole_or_start(arguments: str, most: int) -> Json:
    try:
        return json.loads(arguments[:most])
    except ValueError:
        return arguments[:most]
