"""Reads a history and finds broken promises. It imports nothing of toolstash.

Every result is the upstream's own record of a visit, so it says for whom and when it was fetched. A `cache`
report is never taken as evidence. It is read only where the contract asks that something be owned up to: that
a result is stale, that a check found it wrong, or that the store failed a run.
"""

from tests.soak.checker import access, arrivals, credentials, crowds, errors, results, writes
from tests.soak.checker.evidence import Evidence

KINDS = (
    "another scope",
    "altered result",
    "altered arguments",
    "unasked call",
    "behind a write",
    "behind an invalidation",
    "behind a clear",
    "behind an edit",
    "behind a secret change",
    "past its window",
    "checked and different",
    "past its limit",
    "let through",
    "wrong tools found",
    "erased data served",
    "erased data kept",
    "repeated write",
    "skipped write",
    "refused write ran",
    "ran unapproved",
    "decided twice",
    "out of turn",
    "stampede",
    "secret in a reply",
    "secret in an item",
    "secret in the log",
    "another's secret",
    "spent refresh token",
    "server error",
)


def check(history):
    evidence = Evidence(history)
    parts = (errors, access, credentials, arrivals, writes, results, crowds)
    return [violation for part in parts for violation in part.violations(evidence)]
