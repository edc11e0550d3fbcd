"""The pages that a person's browser sees while connecting an account."""

from html import escape
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api.http import Request
from toolstash.api.problems import problem_document
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.urls import with_query
from toolstash.runners.oauth.provider import Denied
from toolstash.services.connections import links

# A page's address holds an authorization code, so the page loads nothing and tells nobody where it was.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>
  body {{ font: 1.05rem/1.5 system-ui, sans-serif; max-width: 32rem; margin: 15vh auto; padding: 0 1rem }}
  #code {{ font: 600 2.4rem ui-monospace, monospace; user-select: all; margin: 1.5rem 0 }}
  blockquote {{ margin: 1rem 0; padding-left: 1rem; border-left: 3px solid gray; overflow-wrap: anywhere }}
</style>
<h1>{title}</h1>
{body}
</html>
"""
_CODE = """<p>To finish connecting <b>{upstream}</b>, enter this code where you asked
<b>{agent}</b> for the link. It is good for ten minutes.</p>
<p id="code">{code}</p>
<p><strong>Never pass this code on.</strong> If someone else sent you the link, close this page:
with the code, they could use your account.</p>"""


def open_link(request: Request) -> Response[Any]:
    try:
        return _redirect(links.open_link(request.runtime, _query(request).get("link", "")))
    except Exception as error:
        return _failure(error)


def receive_callback(request: Request, slug: str | None) -> Response[Any]:
    try:
        done = links.receive_callback(request.runtime, _query(request), slug)
    except Exception as error:
        return _failure(error)
    if done.return_url:
        return _redirect(with_query(done.return_url, [("upstream", done.upstream), ("code", done.code)]))
    body = _CODE.format(upstream=escape(done.upstream), agent=escape(done.agent), code=done.code)
    return _page(200, "One more step", body)


def _query(request: Request) -> dict[str, str]:
    return dict(request.event.get("queryStringParameters") or {})


def _failure(error: Exception) -> Response[Any]:
    if isinstance(error, CallFailed):
        status, message = 400 if error.failure.code == "oauth_failed" else 502, error.failure.message
    else:
        problem = problem_document(error)
        status, message = problem["status"], problem["detail"]
    body = f'<p id="error">{escape(message)}</p>'
    if isinstance(error, Denied) and error.description:
        body += f"<p>It said:</p><blockquote>{escape(error.description)}</blockquote>"
    return _page(
        status, "Nothing was connected", f"{body}<p>To try again, go back to where you got the link.</p>"
    )


def _page(status: int, title: str, body: str) -> Response[Any]:
    return Response(status, "text/html; charset=utf-8", _PAGE.format(title=title, body=body), dict(_HEADERS))


def _redirect(url: str) -> Response[Any]:
    return Response(303, body="", headers={**_HEADERS, "Location": url})
