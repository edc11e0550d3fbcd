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
from toolstash.store.errors import Unreadable
from toolstash.store.values import CacheValue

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
    """Resolves references for one call, taking each cache's value once.

    Secrets and credentials enter a run here, so this is where they are marked as sensitive.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._values = dict(call.effects.substituted)
        self._rejected: Mapping[str, CacheValue] = {}

    def resolve(self, references: Iterable[Reference]) -> dict[Reference, Json]:
        return {reference: self._resolve(reference) for reference in sorted(references, key=self._rank)}

    def reject_credentials(self) -> bool:
        """After a 401: have the credentials that were sent renewed. False if none can be."""
        credentials = self._call.snapshot.credentials
        self._rejected = {
            cache: value
            for cache, value in self._values.items()
            if cache in credentials and self._can_fill(cache)
        }
        self._values = {cache: value for cache, value in self._values.items() if cache not in self._rejected}
        return bool(self._rejected)

    def _rank(self, reference: Reference) -> int:
        """Secrets come first, since one that is missing should spare a filler its run.

        JWTs come last, so that none grows old while another cache is being filled.
        """
        snapshot = self._call.snapshot
        if reference.kind != "cache":
            return 0
        return 2 if snapshot.jwt(snapshot.fillers[snapshot.cache_name(reference.name)]) else 1

    def _resolve(self, reference: Reference) -> Json:
        call = self._call
        if reference.kind == "call":
            return call.id
        if reference.kind == "cache":
            cache = call.snapshot.cache_name(reference.name)
            if cache not in self._values:
                self._values[cache] = self._value(cache)
            value = point_into(self._values[cache].content, reference.pointer, cache)
        else:
            value = jwts.fixed_value(call.state, reference)
        call.context.sensitive.mark_sent(call.snapshot, call.name, reference, value)
        return value

    def _value(self, cache: str) -> CacheValue:
        call = self._call
        value = (None if cache in self._rejected else self._current(cache)) or self._fill(cache)
        if cache in call.snapshot.credentials:
            call.context.sensitive.mark_credential(value.content)
            # A result depends on the values that a credential was made from, but never on a credential.
            renewable = {VALUE + each for each in call.snapshot.credentials}
            made_from = only(value.basis, VALUE)
            call.effects.inherit({name: state for name, state in made_from.items() if name not in renewable})
        else:
            call.effects.substitute(cache, value)
        return value

    def _current(self, cache: str) -> CacheValue | None:
        filler = self._call.snapshot.fillers[cache]
        if self._call.snapshot.jwt(filler):
            return jwts.current_token(self._call.state, filler)
        with suppress(Unreadable):
            return self._call.state.current(cache)
        return None

    def _fill(self, cache: str) -> CacheValue:
        call, filler = self._call, self._call.snapshot.fillers[cache]
        if call.snapshot.jwt(filler):
            references = self.resolve(call.snapshot.uses(filler).references)
            return jwts.issue_for_call(call.state, filler, references, self._values)
        if not self._can_fill(cache):
            raise CallFailed("cache_empty", f"The cache `{cache}` is empty. Call `{filler}` first.")
        answer = self._call_filler(filler, self._rejected.get(cache))
        if filler == call.name:
            # A tool that accepts its own cache must go on to replace the value that was just filled.
            call.state.reads.read_again(call.state.at.values(cache))
        if value := answer.filled.get(cache):
            return value
        why = answer.error.message if answer.error else f"its result can't be kept ({answer.uncacheable})."
        code = answer.error.code if answer.error and answer.error.code in _PASSED_ON else "cache_empty"
        raise CallFailed(code, f"The cache `{cache}` is empty, and `{filler}` could not fill it: {why}")

    def _call_filler(self, filler: str, rejected: CacheValue | None) -> Answer:
        answer = self._answer(filler, CacheControl(rejected=rejected.provenance.run if rejected else None))
        # Where the refused token was never stored, what is stored is the one that it replaced.
        if (
            rejected
            and answer.hit
            and answer.provenance
            and answer.provenance.began < rejected.provenance.began
        ):
            return self._answer(filler, CacheControl(refresh=True))
        return answer

    def _answer(self, filler: str, control: CacheControl) -> Answer:
        call, plan = self._call, self._call.snapshot.plans[filler]
        # A run that rotates a token must not be cut short by a hasty parent, or the new token is lost.
        deadline = call.context.deadline if plan.tool.saves else call.deadline
        child = call.child(
            filler, plan.schema.with_defaults({}), deadline, cache_control=control, depth=call.depth
        )
        call.effects.add_filler(answer := call.context.answer(child))
        return answer

    def _can_fill(self, cache: str) -> bool:
        call, filler = self._call, self._call.snapshot.fillers[cache]
        if call.snapshot.jwt(filler):
            return True
        plan = call.snapshot.plans[filler]
        arguments = plan.schema.with_defaults({})
        needs_itself = (filler, arguments) == (call.name, call.arguments)
        return not (plan.tool.approval or needs_itself or plan.schema.findings(arguments))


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
