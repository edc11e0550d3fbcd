"""Serves the console's files. They hold no data, so they need no key."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from aws_lambda_powertools.event_handler import Response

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
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@routes.add("GET", "/")
@routes.add("GET", "/console/.*")
@routes.add("GET", "/console")
def serve(request: Request) -> Response[Any]:
    path: str = request.event["rawPath"]
    if not path.startswith("/console/"):
        # Some gateways drop a last slash, and sending `/console` on to `/console/` would then loop.
        return empty(302, {"Location": "/console/" if path == "/" else "/console/index.html"})
    # Looking the name up, rather than joining it to a path, leaves no way out of the folder.
    file = _files(request.runtime.console_folder).get(path.removeprefix("/console/") or "index.html")
    if file is None:
        raise NotFound("The console has no such file.")
    content = file.read_bytes()
    headers = {**_HEADERS, "ETag": f'"{hashlib.sha256(content).hexdigest()[:20]}"'}
    if request.header("if-none-match") == headers["ETag"]:
        return empty(304, headers)
    return Response(200, f"{_MEDIA_TYPES[file.suffix]}; charset=utf-8", content.decode(), headers)


@cache
def _files(folder: str) -> dict[str, Path]:
    paths = Path(folder).rglob("*") if folder else ()
    return {path.relative_to(folder).as_posix(): path for path in paths if path.suffix in _MEDIA_TYPES}
