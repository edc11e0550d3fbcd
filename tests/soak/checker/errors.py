"""Nearly every request is valid, so a 4xx is as wrong as a 500, but for the few that have a reason."""

from tests.soak.checker.access import is_forbidden
from tests.soak.checker.evidence import Violation

# After this a `caller` tool's call has lapsed.
_LAPSE_SECONDS = 30


def violations(evidence):
    for exchange in evidence.history.exchanges:
        internal = (exchange.reply.get("error") or {}).get("code") == "internal_error"
        if internal or not (exchange.status in (200, 202, 204, 503) or _is_explained(evidence, exchange)):
            yield Violation("server error", (exchange,))
    for line in evidence.history.internal_errors:
        yield Violation("server error", (line,))


def _is_explained(evidence, exchange):
    if exchange.status in (401, 403, 404, 409, 422) and is_forbidden(exchange):
        return True
    if exchange.status in (404, 409, 422) and exchange.action == "connect":
        return _was_crossed(evidence, exchange)
    is_decision = exchange.action in ("approve", "deny")
    # An erasure takes a waiting call with it, and leaves only a refusal for an idempotency key.
    has_gone = exchange.status == 404 and (is_decision or exchange.ran_in_caller)
    if has_gone or (exchange.status == 409 and exchange.keyed and "erased" in exchange.reply["detail"]):
        asked = (each.sent for each in evidence.requests["write"] if each.token == exchange.token)
        return evidence.may_have_been_erased(exchange, min(asked, default=exchange.sent), exchange.answered)
    if exchange.status == 409 and is_decision:
        rivals = (each for action in ("approve", "deny") for each in evidence.requests[action])
        return any(each.token == exchange.token and each is not exchange for each in rivals)
    if exchange.status == 409 and exchange.ran_in_caller:
        return exchange.answered - exchange.sent > _LAPSE_SECONDS
    return (exchange.status, exchange.action) == (404, "recall") or evidence.was_killed(exchange)


def _was_crossed(evidence, connecting):
    """Meanwhile the person began again or disconnected, which voids their code, or was erased."""
    rivals = evidence.requests["connect"] + evidence.requests["disconnect"]
    return evidence.may_have_been_erased(connecting, connecting.sent, connecting.answered) or any(
        each.sent < connecting.answered and connecting.sent < each.answered
        for each in rivals
        if each.scope == connecting.scope and each is not connecting
    )
