"""How a run ended."""

from dataclasses import dataclass, field

from toolstash.definitions.jsontext import Json, JsonObject


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    status: int | None = None
    retry_after: float | None = None
    # Runners give the body whole. It is cut after redaction, since a cut could split a secret.
    body: str | None = None

    def as_json(self) -> JsonObject:
        return {name: value for name, value in vars(self).items() if value is not None}


class CallFailed(Exception):
    """Ends a call as `failed`, from anywhere in the pipeline."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.failure = Failure(code, message)


@dataclass(frozen=True)
class Outcome:
    """What a runner brings back, before it is redacted and judged."""

    result: Json = None
    error: Failure | None = None
    # HTTP 202 or 206.
    incomplete: bool = False
    # The result is `{"file": {...}}`, made by the runner.
    is_file: bool = False
    # The reply was past the limit, and the result is the start of its text.
    oversized: bool = False
    # The request may still take effect: no reply came, or HTTP 202, 502 or 504.
    unsettled: bool = False
    logs: list[str] = field(default_factory=list)
    # US dollars for model tokens.
    cost: float = 0
