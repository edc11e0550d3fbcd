"""The values of `${...}` references, filling empty caches where that is possible."""

from collections.abc import Iterable, Mapping

from jsonpointer import JsonPointerException, resolve_pointer

from toolstash.definitions.jsontext import Json
from toolstash.definitions.templates import Reference
from toolstash.rules.basis import VALUE, only
from toolstash.rules.freshness import Demand
from toolstash.rules.outcome import CallFailed
from toolstash.services import tokens
from toolstash.services.call import Call
from toolstash.services.facts import Value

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
            return tokens.fixed_value(self._call.facts, reference)
        cache = self._call.snapshot.cache_name(reference.name)
        if cache not in self.values:
            self.values[cache] = self._value(cache)
        return point_into(self.values[cache].content, reference.pointer, cache)

    def _value(self, cache: str) -> Value:
        call = self._call
        is_credential = cache in call.snapshot.credentials
        value = None if cache in self._rejected else self._current(cache)
        value = value or self._fill(cache)
        if is_credential:
            call.inherit(only(value.basis, VALUE))
        else:
            call.substituted_values[cache] = value
        return value

    def _current(self, cache: str) -> Value | None:
        filler = self._call.snapshot.fillers[cache]
        if self._call.snapshot.jwt(filler):
            return tokens.current_token(self._call.facts, filler)
        return self._call.facts.current(cache)

    def _fill(self, cache: str) -> Value:
        call, filler = self._call, self._call.snapshot.fillers[cache]
        if call.snapshot.jwt(filler):
            return tokens.issue_for_call(
                call.facts, filler, self.resolve(call.snapshot.uses(filler).references)
            )
        if not self._can_fill(cache):
            raise CallFailed("cache_empty", f"The cache `{cache}` is empty. Call `{filler}` first.")
        rejected = self._rejected[cache].made.run if cache in self._rejected else None
        # A run that rotates a token must not be cut short by a hasty parent, or the new token is lost.
        deadline = call.tree.deadline if call.snapshot.tools[filler].saves else call.deadline
        child = call.child(filler, deadline, Demand(rejected=rejected), call.depth)
        child.arguments = call.snapshot.schema(filler).with_defaults({})
        answer = call.tree.answer(child)
        call.children.append(answer)
        if value := child.filled.get(cache):
            return value
        why = answer.error.message if answer.error else f"its result can't be kept ({answer.flaw})."
        code = answer.error.code if answer.error and answer.error.code in _PASSED_ON else "cache_empty"
        raise CallFailed(code, f"The cache `{cache}` is empty, and `{filler}` could not fill it: {why}")

    def _can_fill(self, cache: str) -> bool:
        snapshot = self._call.snapshot
        filler = snapshot.fillers[cache]
        if snapshot.jwt(filler):
            return True
        schema = snapshot.schema(filler)
        return not snapshot.tools[filler].approval and not schema.findings(schema.with_defaults({}))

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
