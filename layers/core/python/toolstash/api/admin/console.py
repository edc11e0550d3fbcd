"""Serves the console's files. They hold no data, so they need no key."""

from pathlib import Path
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api.admin.console_bundle import PAGE, bundle, version_of
from toolstash.api.http import Request, empty
from toolstash.api.routing import Routes
from toolstash.services.errors import NotFound

routes = Routes()
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Vary": "Accept-Encoding",
}
_FOR_GOOD = "public, max-age=31536000, immutable"


@routes.add("GET", "/")
@routes.add("GET", "/console/.*")
@routes.add("GET", "/console")
def serve(request: Request) -> Response[Any]:
    path: str = request.event["rawPath"]
    if not path.startswith("/console/"):
        # Some gateways drop a last slash, and sending `/console` on to `/console/` would then loop.
        return empty(302, {"Location": "/console/" if path == "/" else "/console/index.html"})
    name, folder = path.removeprefix("/console/") or PAGE, request.runtime.console_folder
    # Looking the name up, rather than joining it to a path, leaves no way out of the folder.
    content = bundle(Path(folder)).get(name) if folder else None
    if content is None:
        raise NotFound("The console has no such file.")
    version = version_of(content)
    # During a deploy, a page may name a version that this instance lacks. What it gets then mustn't be kept.
    is_versioned = request.event.get("rawQueryString") == f"v={version}"
    headers = {
        **_HEADERS,
        "ETag": f'W/"{version}"',
        "Cache-Control": _FOR_GOOD if is_versioned else "no-cache",
    }
    if request.header("if-none-match") == headers["ETag"]:
        return empty(304, headers)
    return Response(200, f"{_MEDIA_TYPES[Path(name).suffix]}; charset=utf-8", content, headers, compress=True)
