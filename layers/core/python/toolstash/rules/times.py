"""Moments, as the API shows them."""

from datetime import UTC, datetime


def iso(moment: float, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
