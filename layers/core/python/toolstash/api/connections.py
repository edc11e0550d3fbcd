"""Routes by which people connect their own accounts.

Each imports its service when it is used, since that brings the network and a call's hit needs none of it.
"""

from typing import Annotated, Any

from aws_lambda_powertools.event_handler import Response
from msgspec import Meta

from toolstash.api import forms
from toolstash.api.http import Request, reply
from toolstash.api.routing import Routes
from toolstash.definitions.base import doc
from toolstash.reply_models import Connections, ConnectionState, ConnectLink, Disconnected
from toolstash.services.auth.session import open_session

routes = Routes("/v1")
_PATH = "/agents/<agent>/connections"


class ConfirmBody(forms.Body):
    code: Annotated[str, Meta(max_length=100), doc("What the person was shown after connecting.")]


@routes.add("GET", _PATH, "List this scope's connections", headers=forms.SCOPE_HEADERS)
def list_connections(request: Request, agent: str) -> Connections:
    from toolstash.services.connections import manage

    items = manage.list_connections(open_session(request.bearer, agent), request.scope)
    return {"items": items, "cursor": None}


@routes.add("POST", f"{_PATH}/<upstream>", "Get a link that connects an account", headers=forms.SCOPE_HEADERS)
def begin_connection(request: Request, agent: str, upstream: str) -> ConnectLink:
    from toolstash.services.connections import manage

    return {"url": manage.begin(open_session(request.bearer, agent), request.scope, upstream)}


@routes.add(
    "POST",
    f"{_PATH}/<upstream>/confirm",
    "Complete a connection with its code",
    body=ConfirmBody,
    headers=forms.SCOPE_HEADERS,
)
def confirm_connection(request: Request, agent: str, upstream: str) -> ConnectionState:
    from toolstash.services.connections import manage

    session = open_session(request.bearer, agent)
    return manage.confirm(session, request.scope, upstream, request.body(ConfirmBody).code)


@routes.add("DELETE", f"{_PATH}/<upstream>", "Disconnect an account", headers=forms.SCOPE_HEADERS)
def disconnect(request: Request, agent: str, upstream: str) -> Disconnected:
    from toolstash.services.connections import manage

    return manage.disconnect(open_session(request.bearer, agent), request.scope, upstream)


@routes.add("GET", "/oauth/connect", needs_key=False)
def open_link(request: Request) -> Response[Any]:
    from toolstash.api import connection_pages

    return connection_pages.open_link(request)


@routes.add("GET", "/oauth/callback", needs_key=False)
@routes.add("GET", "/oauth/providers/<slug>/callback", needs_key=False)
def receive_callback(request: Request, slug: str | None = None) -> Response[Any]:
    from toolstash.api import connection_pages

    return connection_pages.receive_callback(request, slug)


@routes.add("GET", "/oauth/client.json", needs_key=False)
def describe_client(request: Request) -> Response[Any]:
    """The client ID metadata document, whose own URL is the ID."""
    from toolstash.runners.oauth.discovery import client_metadata
    from toolstash.services.connections.clients import CLIENT_DOCUMENT_PATH, DOCUMENT_READERS, redirect_uri

    metadata = client_metadata(redirect_uri(request.origin, DOCUMENT_READERS))
    return reply({"client_id": request.origin + CLIENT_DOCUMENT_PATH, **metadata})
