from collections.abc import Mapping, Sequence
from typing import Any, Self

import httpx

from toolstash.client.replies import Call


class ToolstashError(Exception):
    """The gateway refused a request, or couldn't be asked. A tool that ran and failed is a `Call` instead.

    `status` is the HTTP status, or None where there was no reply. Each of `errors` has a `place`, a `path`
    and a `message`. `idempotency_key` is the call's, if it had one: call again with it, and the tool still
    runs only once. `calls` is the same for a turn: its calls with their keys, for `call_many`.
    `call` is a decorated function's call that ended without running it, or is still pending.
    """

    # As on a `Call`, among which it may stand in a turn's answers.
    ok = hit = pending = False

    def __init__(self, status: int | None, detail: str, errors: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(status, detail, errors)
        self.status = status
        self.detail = detail
        self.errors = list(errors)
        self.idempotency_key: str | None = None
        self.calls: list[Any] = []
        self.call: Call | None = None
        # The call only has to wait its turn, and nothing is wrong.
        self.resend = False

    def __str__(self) -> str:
        places = [f"{error.get('place')}: {error.get('message')}" for error in self.errors]
        return "\n".join([self.detail, *(place for place in places if place not in self.detail)])

    @classmethod
    def from_problem(cls, status: int, problem: Mapping[str, Any]) -> Self:
        error = cls(status, str(problem["detail"]), problem.get("errors") or ())
        error.resend = bool(problem.get("resend"))
        return error

    @classmethod
    def from_response(cls, response: httpx.Response) -> Self:
        try:
            return cls.from_problem(response.status_code, response.json())
        except (ValueError, LookupError, TypeError):
            # API Gateway and proxies refuse in words of their own.
            status = f"{response.status_code} {response.reason_phrase}".strip()
            return cls(
                response.status_code, f"{response.url} answered {status}. {response.text[:200]}".strip()
            )
