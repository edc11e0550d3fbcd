"""The one place that turns errors into HTTP: RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api.http import reply
from toolstash.definitions.findings import Finding, Invalid
from toolstash.reply_models import PlacedFinding, Problem
from toolstash.services import errors, telemetry
from toolstash.store.errors import StoreRefused, StoreUnavailable

_STATUSES: dict[type[Exception], int] = {
    errors.Malformed: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.InsufficientScope: 403,
    errors.IssuerUnavailable: 503,
    errors.NotFound: 404,
    errors.UnknownTool: 404,
    errors.Conflict: 409,
    errors.Outdated: 412,
    errors.TooLarge: 413,
}
_HEADERS = {503: {"Retry-After": "1"}}
_MOST_FINDINGS = 200


def problem_for(error: Exception) -> Response[Any]:
    document = problem_document(error)
    return _as_reply(document, problem_headers(error, document["status"]))


def problem_headers(error: Exception, status: int) -> Mapping[str, str]:
    if isinstance(error, errors.InsufficientScope):
        return {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{" ".join(error.scopes)}"'}
    if isinstance(error, errors.Unauthenticated):
        parameters = ", ".join(f'{name}="{value}"' for name, value in error.challenge.items())
        return {"WWW-Authenticate": f"Bearer {parameters}".strip()}
    return _HEADERS.get(status, {})


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response[Any]:
    return _as_reply(_document(status, detail), headers)


def problem_document(error: Exception) -> Problem:
    if isinstance(error, Invalid):
        findings = error.findings[:_MOST_FINDINGS]
        return {**_document(422, str(Invalid(findings[:10]))), "errors": list(map(finding_fields, findings))}
    if isinstance(error, StoreUnavailable):
        telemetry.report_store_trouble(error, "answering a request")
        if isinstance(error, StoreRefused):
            advice = "The deployment needs mending; its log has AWS's message."
            return _document(500, f"AWS refused toolstash's request ({error}). No tool was run. {advice}")
        return _document(503, f"The store is unavailable ({error}). No tool was run; try again.")
    if isinstance(error, errors.OutOfTime):
        return {**_document(503, str(error)), "resend": True}
    if status := _STATUSES.get(type(error)):
        return _document(status, str(error))
    telemetry.report_fault(error)
    return _document(500, "toolstash failed. Its log says where.")


def _document(status: int, detail: str) -> Problem:
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "request_id": telemetry.request_id(),
    }


def _as_reply(document: Problem, headers: Mapping[str, str] | None) -> Response[Any]:
    return reply(document, document["status"], headers, "application/problem+json")


def finding_fields(finding: Finding) -> PlacedFinding:
    return {"place": finding.dotted_place, "path": list(finding.place), "message": finding.message}
