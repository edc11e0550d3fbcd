"""Logging in to an MCP server from the terminal, for as long as it takes to list its tools."""

import secrets
import socket
import time
import webbrowser
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address, ip_network
from urllib.parse import parse_qsl, urlsplit

from toolstash.cli.output import note, progress
from toolstash.importers.access import Access
from toolstash.importers.mcp import NeedsToken, offer_of_server
from toolstash.importers.offers import CannotImport, Offer
from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.addresses import Networks, may_connect
from toolstash.runners.net.transport import origin_of
from toolstash.runners.oauth.discovery import Discovered, discover, register
from toolstash.runners.oauth.provider import Client, OAuthFailed, Requests, Tokens, authorization_url, denial

_PERSON_SECONDS = 300
_PROVIDER_SECONDS = 60
_NO_TERMINAL = (
    "The server asks for a login, and there is no terminal here. Run `toolstash sync` in one, "
    "or add a token to this file's `Source`, as in --header 'Authorization: Bearer $TOKEN'."
)
_PRIVATE = [
    ip_network(cidr)
    for cidr in (
        "127.0.0.0/8",
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "100.64.0.0/10",
        "::1/128",
        "fc00::/7",
    )
]


def offer_of_url(url: str, name: str, access: Access, url_for_calls: str | None, may_log_in: bool) -> Offer:
    """The server's tools, after a login if it asks for one. The token is kept nowhere."""
    try:
        with progress("Listing the server's tools"):
            return offer_of_server(url, name, access, url_for_calls)
    except NeedsToken as refusal:
        if not may_log_in:
            raise CannotImport(_NO_TERMINAL) from None
        try:
            networks = _networks_like(url)
            found = discover(_requests(networks), url.partition("?")[0])
            client, tokens = _log_in(found, networks)
        except CallFailed as failed:
            raise CannotImport(f"{refusal}\nLogging in didn't work. {failed.failure.message}") from None
    try:
        access = replace(access, deadline=time.time() + _PROVIDER_SECONDS)
        return offer_of_server(url, name, access, url_for_calls, tokens.access)
    finally:
        if found.provider.revoke_url:
            with suppress(CallFailed):
                _requests(networks).revoke(found.provider.revoke_url, client, tokens)


def _networks_like(url: str) -> Networks:
    """The user chose the server, but it chooses its provider. A public one can't choose a private address."""
    addresses = (ip_address(each[4][0]) for each in socket.getaddrinfo(origin_of(url).host, None))
    return () if any(may_connect(address, ()) for address in addresses) else _PRIVATE


def _log_in(found: Discovered, networks: Networks) -> tuple[Client, Tokens]:
    provider, verifier = found.provider, secrets.token_urlsafe(48)
    with _Listener() as listener:
        callback = f"http://127.0.0.1:{listener.server_port}/callback"
        client = register(_requests(networks), found, callback)
        scopes = [scope for scope in found.scopes if scope != "offline_access"]
        url = authorization_url(provider, client, scopes, callback, listener.state, verifier)
        note(f"The server asks you to log in. If no browser opens, go to:\n{url}")
        webbrowser.open(url)
        answer = listener.await_answer()
    if not provider.is_sender(answer.get("iss")):
        raise OAuthFailed("The answer came from another provider than the one that was asked.")
    if "error" in answer or not answer.get("code"):
        raise denial(answer)
    return client, _requests(networks).redeem(provider, client, answer["code"], verifier, callback)


def _requests(networks: Networks) -> Requests:
    return Requests(networks, time.time() + _PROVIDER_SECONDS)


class _Listener(HTTPServer):
    """Where the provider sends the browser back to (RFC 8252)."""

    timeout = 1

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Callback)
        self.state = secrets.token_urlsafe(24)
        self.answer: dict[str, str] = {}

    def await_answer(self) -> dict[str, str]:
        deadline = time.time() + _PERSON_SECONDS
        while not self.answer:
            if time.time() > deadline:
                raise OAuthFailed("Nobody logged in within five minutes.")
            self.handle_request()
        return self.answer


class _Callback(BaseHTTPRequestHandler):
    server: _Listener
    # A browser may open a connection ahead of time, and send nothing on it.
    timeout = 2

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        if not secrets.compare_digest(query.get("state", "").encode(), self.server.state.encode()):
            self.send_error(404)
            return
        self.server.answer = query
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can close this page, and go back to the terminal.")

    def log_message(self, *_: object) -> None:
        """The request's line holds the authorization code."""
