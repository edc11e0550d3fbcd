"""Figures and states, as people read them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from toolstash.cli.output import Styled
from toolstash.definitions.wording import count as count
from toolstash.definitions.wording import span as span
from toolstash.protocol.replies import ANOTHER_ACCOUNT, REPORTED_CHANGE

_STATUS_STYLES = {"succeeded": "green", "failed": "red", "denied": "red"}
CACHE_STYLES = {"hit": "green", "miss": "yellow", "bypass": "dim", "stale": "magenta"}


def dollars(amount: float) -> str:
    if amount == 0 or amount >= 1:
        return f"${amount:,.2f}"
    whole, fraction = f"{amount:.6f}".split(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def moment(iso: str) -> str:
    """In this machine's time zone."""
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def seconds_until(iso: str) -> float:
    return (datetime.fromisoformat(iso) - datetime.now(UTC)).total_seconds()


def rough_span(seconds: float) -> str:
    """In whole units, and at least a second."""
    number, unit = span(max(seconds, 1)).split()
    return f"{int(float(number.replace(',', ''))):,} {unit}"


def relative(iso: str) -> str:
    """What has just happened may seem a moment ahead, by the gateway's clock."""
    seconds = seconds_until(iso)
    return f"in {rough_span(seconds)}" if seconds > 1 else f"{rough_span(-seconds)} ago"


def scope(parts: Mapping[str, Any]) -> str:
    return "/".join(parts[level] for level in ("environment", "account", "person") if parts.get(level))


def status(call: Mapping[str, Any]) -> Styled:
    return Styled(call["status"].replace("_", " "), _STATUS_STYLES.get(call["status"], "yellow"))


def writer(invalidated_by: str) -> str:
    others = {ANOTHER_ACCOUNT: "another account", REPORTED_CHANGE: "a change made elsewhere"}
    return others.get(invalidated_by, invalidated_by)


def cache_outcome(call: Mapping[str, Any]) -> Styled:
    """Such as `miss (invalidated by cancel_order)`."""
    cache = call["cache"]
    why = (cache.get("reason") or "").replace("_", " ")
    if cache.get("invalidated_by"):
        why += f" by {writer(cache['invalidated_by'])}"
    if cache.get("check"):
        why += f", {cache['check']}"
    if cache.get("prefetched"):
        why = "prefetched"
    if call.get("source") == "prefetch":
        return Styled(f"prefetch ({why})", "dim")
    if cache.get("joined"):
        why += ", joined another's run"
    return Styled(cache["status"] + (f" ({why})" if why else ""), CACHE_STYLES.get(cache["status"], ""))


def summary(call: Mapping[str, Any]) -> list[str | Styled]:
    """One line about a call: its tool, its end, the cache's part, its time and its cost."""
    cache = call["cache"]
    pieces: list[str | Styled] = [Styled(call["tool"], "bold"), " ", status(call), ", ", cache_outcome(call)]
    if cache["status"] in ("hit", "stale") and cache.get("age") is not None:
        pieces.append(f", {span(cache['age'])} old")
    if cache.get("not_stored") and call["status"] == "succeeded":
        pieces.append(f", not stored ({cache['not_stored'].replace('_', ' ')})")
    if call["status"] in ("succeeded", "failed"):
        pieces.append(f", took {span(call['duration_ms'] / 1000)}")
    if call["cost"]:
        pieces.append(f", cost {dollars(call['cost'])}")
    return pieces


def failure(error: Mapping[str, Any]) -> str:
    lines = [f"{error['message']} ({error['code']})"]
    if error.get("connect_url"):
        lines.append(f"Connect at {error['connect_url']}, or with `toolstash connect` for the same person.")
    if error.get("retry_after") is not None:
        lines.append(f"Retry after {error['retry_after']} s.")
    if error.get("body"):
        lines.append(str(error["body"]))
    return "\n".join(lines)
