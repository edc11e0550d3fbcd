"""Secrets go only to the upstream, for their own scope, and a refresh token is spent once."""

from tests.soak.checker.evidence import Violation, grouped


def violations(evidence):
    for leak in evidence.history.leaks:
        yield Violation(f"secret in {leak.place}", (leak,))
    first_uses = {}
    for visit in evidence.history.visits:
        first_uses.setdefault(visit.login, visit)
        owners = tuple(f"{visit.environment}/{visit.account}/{person}/" for person in ("", visit.person))
        if visit.key and not visit.key.startswith(owners):
            yield Violation("another's secret", (visit,))
    # A login whose reply was lost is rightly tried again. One whose access token was used has been saved.
    for logins in grouped(evidence.visits["login"], "token").values():
        for login in logins:
            used = first_uses.get(login.number)
            if used and used.at < logins[-1].at:
                yield Violation("spent refresh token", (login, used, logins[-1]))
    # A connection's provider takes any second use for a theft.
    for renewals in grouped(evidence.visits["renewal"], "token").values():
        if renewals[1:]:
            yield Violation("spent refresh token", tuple(renewals))
