"""Which links of a reply may be followed. A request carries credentials, so none leaves its origin."""

from dataclasses import replace
from urllib.parse import quote, urljoin

from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.transport import Head, Request, origin_of

MAX_REDIRECTS = 5


def redirected(request: Request, reply: Head) -> Request | None:
    """The request that a redirect asks for, if it may be sent."""
    if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
        return None
    url = within_origin(request, header_url(reply.headers["Location"]))
    if not url:
        return None
    if reply.status in (307, 308) or request.method in ("GET", "HEAD"):
        return replace(request, url=url)
    if reply.status == 301:
        # The request was not carried out, and a GET in its place would pass for its success.
        return None
    headers = {name: value for name, value in request.headers.items() if name.lower() != "content-type"}
    return replace(request, method="GET", url=url, headers=headers, body=None)


def within_origin(request: Request, link: str) -> str | None:
    """The link as a whole URL, or None if it leads anywhere but the request's own origin."""
    try:
        url = urljoin(request.url, link)
        return url if origin_of(url) == origin_of(request.url) else None
    except (CallFailed, ValueError):
        return None


def header_url(value: str) -> str:
    """http.client reads headers as Latin-1, so this gives back the bytes that the server sent."""
    return quote(value.strip(), safe="/?#:@!$&'()*+,;=%[]", encoding="latin-1")
