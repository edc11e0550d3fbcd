"""Reading a conversation back, with no more work than its budget can show."""

import math
import time
from collections.abc import Callable, Iterator

from toolstash.definitions import limits
from toolstash.definitions.built_ins import built_ins_of
from toolstash.definitions.jsontext import decode, size_of
from toolstash.definitions.scope import Scope
from toolstash.protocol.model_text import READ_RESULT
from toolstash.reply_models import Context, ContextEntry
from toolstash.rules.basis import changes
from toolstash.rules.context import CUT, Entry, Shown, budget_for, compose, cut
from toolstash.rules.times import iso
from toolstash.services.auth.session import Session
from toolstash.services.conversations.open_calls import Standing, standing_of
from toolstash.services.scope_state import ScopeState
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.conversations import About, SavedCall

# Counting further, or passing over more, would take work in proportion to the conversation.
MOST_DROPPED_COUNTED = 1_000
_MOST_WITHHELD = 1_000
_USUAL_ENTRY_CHARACTERS = 500


def read_context(session: Session, scope: Scope, conversation: str, tokens: int) -> Context:
    store, budget = session.runtime.store, budget_for(tokens)
    at = ScopeAddresses(session.snapshot, scope, conversation)
    key = at.conversation_key()
    reader = _Reader(ScopeState(store, at, session.reads), key, budget, session.may_call)
    text, shown = compose(reader.newest_first(), budget, time.time())
    dropped = 0
    if not reader.reached_end:
        passed = len(shown) + reader.withheld
        dropped = max(store.conversations.count(key, passed + MOST_DROPPED_COUNTED) - passed, 1)
    with tolerating_store_trouble("tidying a conversation"):
        store.conversations.forget(reader.leftovers)
    context: Context = {
        "text": text,
        "budget": budget,
        "dropped": dropped,
        "entries": list(map(_listed, shown)),
    }
    if size_of(context) > limits.RESULT_BYTES:
        # The arguments are in the text too, and there is no room for them twice.
        context["entries"] = [_listed(each, len(each.text) // 20) for each in shown]
    return context


def delete_context(session: Session, scope: Scope, conversation: str) -> None:
    at = ScopeAddresses(session.snapshot, scope, conversation)
    session.runtime.store.conversations.delete(at.conversation_key(), at.whose())


class _Reader:
    def __init__(self, state: ScopeState, key: str, budget: int, may_call: Callable[[str], bool]) -> None:
        self._may_call = may_call
        self._state, self._key, self._budget = state, key, budget
        self._can_read_on = READ_RESULT in built_ins_of(state.snapshot)
        self.withheld = 0
        self.reached_end = False
        # Repeats that ran side by side can't replace each other when they are saved.
        self.leftovers: list[Address] = []

    def newest_first(self) -> Iterator[Entry]:
        state, seen = self._state, set()
        for batch in self._batches():
            names = (name for saved in batch for name in (*saved.about.basis, *saved.about.values))
            state.reads.fetch(state.at.of_dependencies(names))
            # Of repeats that ran side by side, the one that was saved last may have been fetched first.
            freshest = {saved.slot: saved for saved in sorted(batch, key=_freshness)}
            for saved in batch:
                if saved.slot in seen or saved is not freshest[saved.slot]:
                    self.leftovers.append(saved.address)
                    continue
                seen.add(saved.slot)
                tool = saved.about.tool
                may_show = self._may_call(tool) and not state.snapshot.withholds(tool, saved.about.serial)
                if may_show and (entry := self._entry(saved)):
                    yield entry
                else:
                    self.withheld += 1
            if self.withheld > _MOST_WITHHELD:
                return
        self.reached_end = True

    def _batches(self) -> Iterator[list[SavedCall]]:
        """Each shares one read of what its entries rest on, and holds no more than might be shown."""
        most = min(max(self._budget // _USUAL_ENTRY_CHARACTERS, 4), 100)
        batch: list[SavedCall] = []
        for saved in self._state.store.conversations.newest_first(self._key, most + 1):
            if not saved.whose and self._state.at.was_erased:
                break
            is_full = len(batch) >= most or sum(len(each.content) for each in batch) > self._budget
            # A batch isn't cut between calls that overlapped, so that their repeats can be compared.
            if is_full and saved.saved_at < min(each.about.started or math.inf for each in batch[-most:]):
                yield batch
                batch = []
            batch.append(saved)
        yield batch

    def _entry(self, saved: SavedCall) -> Entry | None:
        """None for a call that was open, and has left nothing to tell."""
        about, tool = saved.about, self._state.snapshot.tools.get(saved.about.tool)
        content = self._state.store.conversations.content(saved)
        if about.open_call:
            if not (standing := self._standing_of(saved, about.open_call)):
                return None
            guidance, content = standing.guidance, content._replace(result=standing.result)
        elif about.guidance in ("done", "attempted", "unknown"):
            guidance = about.guidance
        elif not tool or self._has_expired(about) or self._is_overtaken(about):
            guidance = "outdated"
        else:
            guidance = about.guidance or self._guidance_of(about.tool)
        return Entry(
            about.tool,
            content.arguments,
            content.result,
            about.fetched_at,
            guidance,
            tool.context_note if tool else None,
            content.cut,
            about.read_id if tool and self._can_read_on else None,
        )

    def _standing_of(self, saved: SavedCall, call_id: str) -> Standing | None:
        record = self._state.store.history.find(self._state.snapshot.uid, call_id)
        if record is None:
            # It was refused, or is just about to be recorded.
            return None
        standing = standing_of(record)
        if standing is None:
            self.leftovers += [saved.address, Address(saved.pk, saved.slot)]
        return standing

    def _ttl(self, tool: str) -> int | None:
        plan = self._state.snapshot.plans[tool].for_reads
        return None if plan.in_shadow else plan.ttl

    def _has_expired(self, about: About) -> bool:
        ttl = self._ttl(about.tool)
        return ttl is not None and time.time() >= about.fetched_at + ttl

    def _guidance_of(self, name: str) -> str:
        """Without reuse or a setting, nobody has said how long the tool's results stay true."""
        tool = self._state.snapshot.tools[name]
        return tool.context or ("prefer" if self._ttl(name) else "unless_changed")

    def _is_overtaken(self, about: About) -> bool:
        """A substituted value that has only run out says nothing. Another one makes it another question."""
        values = {name: state for name, state in self._state.observe(about.values).items() if state}
        return bool(changes(about.basis | about.values, self._state.observe(about.basis) | values))


def _freshness(saved: SavedCall) -> tuple[bool, float, str]:
    """A call's end replaces its beginning, whatever the clocks of the two instances said."""
    return saved.about.open_call is None, saved.about.fetched_at, saved.sk


def _listed(shown: Shown, longest_arguments: int | None = None) -> ContextEntry:
    entry = shown.entry
    arguments = entry.arguments if longest_arguments is None else cut(entry.arguments, longest_arguments)
    return {
        "tool": entry.tool,
        "arguments": arguments if arguments.endswith(CUT) else decode(arguments),
        "fetched_at": iso(entry.fetched_at),
        "truncated": shown.truncated,
        "outdated": entry.guidance == "outdated",
    }
