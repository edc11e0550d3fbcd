"""Turns an `http` tool and its arguments into a request."""

import base64
import re
from urllib.parse import urlencode

from toolstash.definitions.base import HEADER_NAME_PATTERN
from toolstash.definitions.jsontext import as_text, encode, strings
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.kinds.remote import Basic, Remote
from toolstash.definitions.templates import ABSENT, Argument, Expander, Expression, Templates
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.fields import form_fields
from toolstash.runners.http.urls import build_url
from toolstash.runners.job import Job
from toolstash.runners.net.transport import Request

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")


def build_request(http: Http, job: Job) -> Request:
    placed = _placed_arguments(http, job.expander.templates)
    unplaced = {
        name: value for name, value in job.arguments.items() if name not in placed and job.tool.declares(name)
    }
    headers = request_headers(http, job)
    query, body, media_type = {}, None, "application/json"
    if http.form is not None:
        body = urlencode(form_fields(job.expander.value(http.form))).encode()
        media_type = "application/x-www-form-urlencoded"
    elif http.body is not None:
        value = job.expander.value(http.body)
        body = None if value is ABSENT else encode(value).encode()
    elif http.method in ("GET", "HEAD", "DELETE"):
        query = unplaced
    elif unplaced or job.tool.parameter_names - placed:
        body = encode(unplaced).encode()
    if body is not None:
        headers = {"Content-Type": media_type, **headers}
    repeatable = not (job.tool.is_write or job.tool.saves)
    return Request(http.method, build_url(http.url, job.expander, query), headers, body, repeatable)


def header_value(name: str, text: str) -> str:
    # White space around a value, such as the line end of a pasted key, is no part of it in HTTP.
    text = text.strip(" \t\r\n")
    if _CONTROL.search(text):
        raise CallFailed("invalid_argument", f"The header {name} can't hold a line break or control code.")
    return text


def _placed_arguments(http: Http, templates: Templates) -> set[str]:
    """The arguments that the URL and the headers use."""
    texts = strings([http.headers, http.basic.model_dump() if http.basic else None])
    in_headers = (part for _, text in texts for part in templates.parse(text) if isinstance(part, Argument))
    in_url = (part for part in templates.parse_url(http.url) if isinstance(part, Expression))
    return {part.name for part in in_headers} | {name for part in in_url for name in part.names}


def request_headers(http: Remote, job: Job) -> dict[str, str]:
    expander = job.expander
    headers = {"traceparent": job.traceparent} if job.traceparent else {}
    for name, value in expander.value(http.headers).items():
        if not re.fullmatch(HEADER_NAME_PATTERN, name):
            raise CallFailed("invalid_argument", f"{name!r} is not a valid name for a header.")
        if value is not None:
            headers[name] = header_value(name, as_text(value))
    if http.basic:
        headers["Authorization"] = _basic(http.basic, expander)
    return headers


def _basic(basic: Basic, expander: Expander) -> str:
    username, password = expander.text(basic.username), expander.text(basic.password)
    if ":" in username:
        raise CallFailed("invalid_argument", "The user name for basic authentication can't hold a colon.")
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
