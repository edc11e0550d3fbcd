"""The values of `${...}` references, filling empty caches where that is possible."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from jsonpointer import JsonPointerException, resolve_pointer

from toolstash.definitions.jsontext import Json
from toolstash.definitions.templates import Reference
from toolstash.rules.basis import VALUE, only
from toolstash.rules.freshness import CacheControl
from toolstash.rules.outcome import CallFailed
from toolstash.services.call import Answer, Call
from toolstash.services.credentials import jwts
from toolstash.services.pipeline import named_caches
from toolstash.services.scope_state import Value
from toolstash.store.vault import Unreadable

# A filler's failures that say more than "the cache is empty" would.
_PASSED_ON = {
    "secret_missing",
    "secret_not_saved",
    "bad_key",
    "cache_empty",
    "cache_pointer",
    "store_unavailable",
}


class References:
    """Resolves references for one call, taking each cache's value once."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.values: dict[str, Value] = {}
        self._rejected: Mapping[str, Value] = {}

    def is_credential(self, reference: Reference) -> bool:
        snapshot = self._call.snapshot
        return reference.kind == "cache" and snapshot.cache_name(reference.name) in snapshot.credentials

    def resolve(self, references: Iterable[Reference]) -> dict[Reference, Json]:
        # JWTs last, so that none grows old while another cache is being filled.
        return {reference: self._resolve(reference) for reference in sorted(references, key=self._is_jwt)}

    def reject_credentials(self) -> bool:
        """After a 401: have the credentials that were sent renewed. False if none can be."""
        snapshot = self._call.snapshot
        self._rejected = {
            cache: value
            for cache, value in self.values.items()
            if cache in snapshot.credentials and self._can_fill(cache)
        }
        self.values = {cache: value for cache, value in self.values.items() if cache not in self._rejected}
        return bool(self._rejected)

    def _resolve(self, reference: Reference) -> Json:
        if reference.kind == "call":
            return self._call.id
        if reference.kind != "cache":
            return jwts.fixed_value(self._call.facts, reference)
        cache = self._call.snapshot.cache_name(reference.name)
        if cache not in self.values:
            self.values[cache] = self._value(cache)
        return point_into(self.values[cache].content, reference.pointer, cache)

    def _value(self, cache: str) -> Value:
        call = self._call
        value = None if cache in self._rejected else self._current(cache)
        value = value or self._fill(cache)
        if cache in call.snapshot.credentials:
            # A result rests on the values that a credential was made from, but never on a credential.
            renewable = {VALUE + each for each in call.snapshot.credentials}
            made_from = only(value.basis, VALUE)
            call.inherit({name: state for name, state in made_from.items() if name not in renewable})
        else:
            call.substituted_values[cache] = value
        return value

    def _current(self, cache: str) -> Value | None:
        filler = self._call.snapshot.fillers[cache]
        if self._call.snapshot.jwt(filler):
            return jwts.current_token(self._call.facts, filler)
        with suppress(Unreadable):
            return self._call.facts.current(cache)
        return None

    def _fill(self, cache: str) -> Value:
        call, filler = self._call, self._call.snapshot.fillers[cache]
        if call.snapshot.jwt(filler):
            references = self.resolve(call.snapshot.uses(filler).references)
            return jwts.issue_for_call(call.facts, filler, references, self.values)
        if not self._can_fill(cache):
            raise CallFailed("cache_empty", f"The cache `{cache}` is empty. Call `{filler}` first.")
        answer = self._call_filler(filler, self._rejected.get(cache))
        if value := answer.call.filled.get(cache):
            return value
        why = answer.error.message if answer.error else f"its result can't be kept ({answer.uncacheable})."
        code = answer.error.code if answer.error and answer.error.code in _PASSED_ON else "cache_empty"
        raise CallFailed(code, f"The cache `{cache}` is empty, and `{filler}` could not fill it: {why}")

    def _call_filler(self, filler: str, rejected: Value | None) -> Answer:
        answer = self._answer(filler, CacheControl(rejected=rejected.made.run if rejected else None))
        # Where the refused token was never stored, what is stored is the one that it replaced.
        if rejected and answer.is_hit and answer.made and answer.made.began < rejected.made.began:
            answer = self._answer(filler, CacheControl(refresh=True))
        if filler == self._call.name:
            # A tool that accepts its own cache must go on to replace the value that was just filled.
            self._call.facts.reads.read_again(named_caches.addresses(self._call))
        return answer

    def _answer(self, filler: str, demand: CacheControl) -> Answer:
        call = self._call
        # A run that rotates a token must not be cut short by a hasty parent, or the new token is lost.
        deadline = call.tree.deadline if call.snapshot.tools[filler].saves else call.deadline
        child = call.child(filler, deadline, demand, call.depth)
        child.arguments = call.snapshot.schema(filler).with_defaults({})
        call.children.append(answer := call.tree.answer(child))
        return answer

    def _can_fill(self, cache: str) -> bool:
        snapshot = self._call.snapshot
        filler = snapshot.fillers[cache]
        if snapshot.jwt(filler):
            return True
        schema = snapshot.schema(filler)
        arguments = schema.with_defaults({})
        needs_itself = (filler, arguments) == (self._call.name, self._call.arguments)
        return not (snapshot.tools[filler].approval or needs_itself or schema.findings(arguments))

    def _is_jwt(self, reference: Reference) -> bool:
        snapshot = self._call.snapshot
        filler = (
            snapshot.fillers.get(snapshot.cache_name(reference.name)) if reference.kind == "cache" else None
        )
        return bool(filler and snapshot.jwt(filler))


def point_into(content: Json, pointer: str, cache: str) -> Json:
    try:
        value = resolve_pointer(content, pointer)
        # The library also indexes into strings, and has a value for the `-` past an array's end.
        parent = resolve_pointer(content, pointer.rpartition("/")[0]) if pointer else {}
        if isinstance(parent, dict) or (isinstance(parent, list) and not pointer.endswith("/-")):
            return value
    except (JsonPointerException, TypeError, ValueError):
        pass
    raise CallFailed("cache_pointer", f"The value in the cache `{cache}` has nothing at `{pointer[:200]}`.")
