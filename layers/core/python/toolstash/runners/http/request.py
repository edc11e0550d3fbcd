"""Turns an `http` tool and its arguments into a request."""

from msgspec import structs

from toolstash.definitions.jsontext import strings
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.templates import Argument, Expression, Templates
from toolstash.runners.http.fields import styled, with_spread
from toolstash.runners.http.headers import add_cookies, request_headers, take_header
from toolstash.runners.http.payloads import payload_of, payload_of_value
from toolstash.runners.http.urls import build_url
from toolstash.runners.job import Job
from toolstash.runners.net.transport import Request


def build_request(http: Http, job: Job) -> Request:
    """Raises CallFailed where an argument can't be placed."""
    arguments = {name: styled(value, http.styles.get(name)) for name, value in job.arguments.items()}
    expander = structs.replace(job.expander, arguments=arguments)
    placed = _placed_arguments(http, expander.templates)
    unplaced = {name: value for name, value in arguments.items() if name not in placed}
    headers = request_headers(http, structs.replace(job, expander=expander))
    add_cookies(headers, with_spread(expander.value(http.cookies), http.cookies))
    content_type = take_header(headers, "content-type")
    extra_query, payload = {}, None
    if http.bodies_given:
        payload = payload_of(http, expander, content_type)
    elif http.method in ("GET", "HEAD", "DELETE"):
        extra_query = with_spread(unplaced, unplaced)
    elif unplaced or job.tool.parameter_names - placed:
        payload = payload_of_value(unplaced, content_type)
    body, content_type = payload or (None, content_type)
    if content_type:
        headers["Content-Type"] = content_type
    url = build_url(http.url, expander, extra_query, http.query)
    return Request(http.method, url, headers, body, repeatable=not (job.tool.is_write or job.tool.saves))


def _placed_arguments(http: Http, templates: Templates) -> set[str]:
    """The arguments that the URL, the query, the headers and the cookies use."""
    texts = strings([http.query, http.headers, http.cookies, http.basic.as_dict() if http.basic else None])
    in_fields = (part for _, text in texts for part in templates.parse(text) if isinstance(part, Argument))
    in_url = (part for part in templates.parse_url(http.url) if isinstance(part, Expression))
    return {part.name for part in in_fields} | {name for part in in_url for name in part.names}
