"""Whether one call of a tool that does both is a read or a write."""

from functools import lru_cache

from toolstash.definitions.jsontext import JsonObject, strings
from toolstash.definitions.read_rules import CallKind, ReadRule
from toolstash.definitions.templates import cache_id_reference
from toolstash.rules.expressions import ExpressionError, holds
from toolstash.rules.metering import Meter

# A longer text isn't parsed, so that no call can cost much time before it has begun.
LONGEST_STATEMENT = 20_000


def kind_of_call(rule: ReadRule, arguments: JsonObject, cache_ids: tuple[str, ...]) -> CallKind:
    """`arguments` are those that the tool will get, but for any that is one of these caches' IDs."""
    judged = arguments.get(rule.argument) if rule.argument else arguments
    if cache_ids and any(cache_id_reference(text, cache_ids) for _, text in strings(judged)):
        # What the tool would get in its place is not known yet.
        return "write"
    if rule.when:
        try:
            return "read" if holds(rule.when, arguments, Meter().search) else "write"
        except ExpressionError:
            return "write"
    if not isinstance(judged, str) or len(judged) > LONGEST_STATEMENT:
        return "write"
    return _kind_of_text(rule, judged)


@lru_cache(maxsize=256)
def _kind_of_text(rule: ReadRule, text: str) -> CallKind:
    if rule.sql:
        from toolstash.rules.statements import sql

        return sql.kind_of(text, rule.dialect)
    from toolstash.rules.statements import graphql

    return graphql.kind_of(text)
