"""The values of `${...}` references, filling empty caches where that is possible."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.templates import ABSENT, Reference
from toolstash.rules.basis import VALUE, only
from toolstash.rules.freshness import CacheControl
from toolstash.rules.outcome import CallFailed
from toolstash.rules.plans import ToolPlan
from toolstash.rules.pointers import value_at
from toolstash.services.answers import Answer
from toolstash.services.call import Call
from toolstash.services.credentials import jwts
from toolstash.services.pipeline.inputs import argument_references
from toolstash.services.telemetry import tolerating_store_trouble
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
# After a 403 a credential is renewed no more often than this, since the 403 may have another cause.
_RENEWAL_SECONDS = 60


class References:
    """Resolves references for one call, taking each cache's value once.

    Secrets and credentials enter a run here, so this is where they are marked as sensitive.
    """

    def __init__(self, call: Call, before_filling: Callable[[float], None] | None = None) -> None:
        """`before_filling` is told for how many seconds a filler may run."""
        self._call, self._before_filling = call, before_filling
        self._values = dict(call.effects.substituted)
        self._rejected: dict[str, CacheValue] = {}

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
        if snapshot.jwt(snapshot.fillers[snapshot.cache_name(reference.name)]):
            return 2
        return 1

    def _resolve(self, reference: Reference) -> Json:
        call = self._call
        if reference.kind == "call":
            return call.id
        if reference.kind == "cache":
            return self._from_cache(reference)
        value = jwts.fixed_value(call.state, reference)
        if reference.kind == "secret" and call.snapshot.secrets[reference.name].redact:
            call.context.sensitive.mark_secrets({reference.name: value})
        return value

    def _from_cache(self, reference: Reference) -> Json:
        call, snapshot = self._call, self._call.snapshot
        cache = snapshot.cache_name(reference.name)
        if cache not in self._values:
            self._values[cache] = self._value(cache)
        content = self._values[cache].content
        if cache in snapshot.credentials and reference not in snapshot.uses(call.name).references:
            call.context.sensitive.mark_credential(snapshot, cache, content, [reference.pointer])
        found = value_at(content, reference.pointer)
        if found is ABSENT:
            message = f"The value in the cache `{cache}` has nothing at `{reference.pointer[:200]}`."
            raise CallFailed("cache_pointer", message)
        return found

    def _value(self, cache: str) -> CacheValue:
        call, snapshot = self._call, self._call.snapshot
        value = self._unless_refused(cache) or self._fill(cache)
        if cache in snapshot.credentials:
            call.context.sensitive.mark_credential(snapshot, cache, value.content)
            call.effects.send_credential(cache, value)
            # A result depends on the values that a credential was made from, but never on a credential.
            renewable = {VALUE + each for each in snapshot.credentials}
            made_from = only(value.basis, VALUE)
            call.effects.inherit({name: state for name, state in made_from.items() if name not in renewable})
        else:
            call.effects.substitute(cache, value)
            if snapshot.is_hidden(snapshot.fillers[cache]):
                call.context.sensitive.mark_hidden(cache, value.content)
        return value

    def _unless_refused(self, cache: str) -> CacheValue | None:
        """The current value, unless it is a credential that this call or an earlier one saw refused."""
        if cache in self._rejected:
            return None
        value = self._current(cache)
        if cache not in self._call.snapshot.credentials:
            return value
        stored = self._call.state.stored_value(cache)
        if value and stored and stored.refused == value.provenance.run and self._can_fill(cache):
            self._rejected[cache] = value
            return None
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
            issue = jwts.issue if call.context.is_trial else jwts.issue_for_call
            return issue(call.state, filler, references, self._values)
        if not self._can_fill(cache):
            raise CallFailed("cache_empty", f"The cache `{cache}` is empty. Call `{filler}` first.")
        if self._before_filling:
            steps = (call.snapshot.tools.get(name) for name in call.snapshot.shaped_by(filler))
            self._before_filling(sum(tool.seconds_allowed for tool in steps if tool))
        answer = self._call_filler(filler, self._rejected.get(cache))
        if filler == call.name:
            # A tool that accepts its own cache must go on to replace the value that was just filled.
            call.state.reads.read_again(call.state.at.values(cache))
        if value := answer.named_caches.filled.get(cache):
            return value
        code, why = "cache_empty", f"its result can't be kept ({answer.validity.uncacheable})."
        if answer.error:
            why = answer.error.message
            if answer.error.code in _PASSED_ON:
                code = answer.error.code
        raise CallFailed(code, f"The cache `{cache}` is empty, and `{filler}` could not fill it: {why}")

    def _call_filler(self, filler: str, rejected: CacheValue | None) -> Answer:
        if rejected is None:
            return self._answer(filler, CacheControl())
        answer = self._answer(filler, CacheControl(rejected=rejected.provenance.run))
        # Where the refused token was never stored, what is stored is the one that it replaced.
        reused = answer.validity.provenance
        if answer.hit and reused and reused.began < rejected.provenance.began:
            return self._answer(filler, CacheControl(refresh=True))
        return answer

    def _answer(self, filler: str, control: CacheControl) -> Answer:
        call, plan = self._call, self._call.snapshot.plans[filler]
        # A run that rotates a token must not be cut short by a hasty parent, or the new token is lost.
        deadline = call.context.deadline if plan.tool.saves else call.deadline
        child = call.child(
            filler, self._arguments(plan), deadline, cache_control=control, depth=call.depth, on_the_spot=True
        )
        answer = call.answer_child(child)
        call.effects.add_filler(answer)
        return answer

    def _can_fill(self, cache: str) -> bool:
        call, filler = self._call, self._call.snapshot.fillers[cache]
        if call.snapshot.jwt(filler):
            return True
        plan = call.snapshot.plans[filler]
        arguments = self._arguments(plan)
        needs_itself = (filler, arguments) == (call.name, call.arguments)
        fits = argument_references(plan, arguments) or not plan.schema.findings(arguments)
        return bool(fits) and not (plan.tool.approval or needs_itself)

    def _arguments(self, filler: ToolPlan) -> JsonObject:
        """The credential's own, or those of a run that is replacing the value, or the defaults."""
        state, cache = self._call.state, str(filler.fills)
        if filler.makes_credential:
            given = state.filler_arguments(cache)
        elif cache in state.pinned_values:
            given = None
        else:
            given = state.store.values.arguments(state.stored_value(cache))
        return filler.schema.with_defaults(given or {})


def note_refused_credentials(call: Call) -> None:
    """Have the next call renew the credentials that this one sent. It isn't sent again itself."""
    since = time.time() - _RENEWAL_SECONDS
    with tolerating_store_trouble("noting a refused credential"):
        for cache, value in call.effects.credentials_sent.items():
            stored = call.state.stored_value(cache)
            if not (stored and stored.refused_at and stored.refused_at > since):
                call.store.values.note_refusal(call.state.at.value(cache), value.provenance.run, since)
