"""A request's headers, with its cookies and basic authentication."""

import base64
import re
from urllib.parse import quote

from toolstash.definitions.base import HEADER_NAME_PATTERN
from toolstash.definitions.jsontext import JsonObject, as_text
from toolstash.definitions.kinds.remote import Basic, Remote
from toolstash.definitions.templates import Expander
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.fields import query_fields
from toolstash.runners.job import Job

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
# RFC 6265's cookie-octet. With % among them, a value that a server has set goes back as it came.
_KEPT_IN_COOKIE = "!#$%&'()*+/:<=>?@[]^`{|}"


def request_headers(remote: Remote, job: Job) -> dict[str, str]:
    headers = job.trace_fields
    for name, value in job.expander.value(remote.headers).items():
        if not re.fullmatch(HEADER_NAME_PATTERN, name):
            raise CallFailed("invalid_argument", f"{name!r} is not a valid name for a header.")
        if value is not None:
            headers[name] = header_value(name, as_text(value))
    if remote.basic:
        headers["Authorization"] = _basic(remote.basic, job.expander)
    if job.access_token:
        headers["Authorization"] = f"Bearer {job.access_token}"
    return headers


def header_value(name: str, text: str) -> str:
    # White space around a value, such as the line end of a pasted key, is no part of it in HTTP.
    text = text.strip(" \t\r\n")
    if _CONTROL.search(text):
        raise CallFailed("invalid_argument", f"The header {name} can't hold a line break or control code.")
    return text


def take_header(headers: dict[str, str], name: str) -> str:
    """Removes the header, whatever its letter case, and gives its value or else an empty one."""
    return next((headers.pop(each) for each in list(headers) if each.lower() == name), "")


def add_cookies(headers: dict[str, str], cookies: JsonObject) -> None:
    pairs = [
        f"{quote(name, safe=_KEPT_IN_COOKIE.replace('=', ''))}={quote(value, safe=_KEPT_IN_COOKIE)}"
        for name, value in query_fields(cookies)
    ]
    if pairs:
        headers["Cookie"] = "; ".join(filter(None, (take_header(headers, "cookie"), *pairs)))


def _basic(basic: Basic, expander: Expander) -> str:
    username, password = expander.text(basic.username), expander.text(basic.password)
    if ":" in username:
        raise CallFailed("invalid_argument", "The user name for basic authentication can't hold a colon.")
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
