"""An OAuth provider and its API on one scripted server. It is strict, and its refresh tokens work once."""

import base64
import hashlib
import re
import secrets
import threading
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.upstream import Reply

CLIENT_ID, CLIENT_SECRET = "the-client", "the-client-secret"


class Provider:
    def __init__(self, server):
        self.server, self.url = server, server.url
        self.seconds = 3600
        self.gives_refresh_tokens = self.rotates = True
        self.clients = {CLIENT_ID: CLIENT_SECRET}
        # By token: the user, and for an access token when it ends.
        self.access, self.refresh = {}, {}
        self.spent, self.spent_twice = set(), []
        self.issued = []
        self._codes = {}
        self._lock = threading.Lock()
        server.on("/token", self.token)
        server.on("/revoke", self._revoke)
        server.on("/api", self.api)

    def settings(self, **more):
        return {
            "authorize_url": f"{self.url}/authorize",
            "token_url": f"{self.url}/token",
            "revoke_url": f"{self.url}/revoke",
            "client_id": CLIENT_ID,
            "client_secret": "${secret:app}",
            "scopes": ["read"],
            **more,
        }

    def be_discoverable(self, resource_path="/api", **metadata):
        """Describe itself as an MCP server and its provider do."""
        resource = {
            "resource": self.url + resource_path,
            "authorization_servers": [self.url],
            "scopes_supported": ["read"],
        }
        issuer = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "registration_endpoint": f"{self.url}/register",
            "code_challenge_methods_supported": ["S256"],
            **metadata,
        }
        self.server.on("/.well-known", Reply(status=404))
        self.server.on("/.well-known/oauth-protected-resource", resource)
        self.server.on("/.well-known/oauth-authorization-server", issuer)
        self.server.on("/register", self._register)

    def consent(self, authorization_url, user, **more):
        """The callback's URL, once that user has agreed."""
        asked = query_of(authorization_url)
        assert asked["response_type"] == "code"
        assert asked["code_challenge_method"] == "S256"
        code = secrets.token_hex(12)
        self._codes[code] = user, asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state'], **more})}"

    def renewals(self):
        return [each for each in self.server.seen("/token") if "refresh_token" in each.form]

    def token(self, request):
        if request.method != "POST":
            return Reply(status=405)
        form = request.form
        client, secret = form.get("client_id"), form.get("client_secret")
        if basic := request.headers.get("Authorization"):
            client, secret = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
        if client not in self.clients or self.clients[client] != secret:
            return Reply({"error": "invalid_client"}, 401)
        with self._lock:
            user = self._redeem(form) if form["grant_type"] == "authorization_code" else self._spend(form)
        if user is None:
            return Reply({"error": "invalid_grant"}, 400)
        tokens = {"access_token": f"access-{secrets.token_hex(12)}", "token_type": "bearer"}
        self.access[tokens["access_token"]] = user, time.time() + self.seconds
        if self.gives_refresh_tokens and (self.rotates or "code" in form):
            tokens["refresh_token"] = f"refresh-{secrets.token_hex(12)}"
            self.refresh[tokens["refresh_token"]] = user
        self.issued += [token for kind, token in tokens.items() if kind != "token_type"]
        return {**tokens, "expires_in": self.seconds}

    def api(self, request):
        user, ends = self.access.get(
            request.headers.get("Authorization", "").removeprefix("Bearer "), (None, 0)
        )
        if time.time() >= ends:
            return Reply({"message": "who are you?"}, 401, {"WWW-Authenticate": "Bearer"})
        return {"user": user}

    def _redeem(self, form):
        user, asked = self._codes.pop(form["code"], (None, {}))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        sent = (challenge.decode().rstrip("="), form["redirect_uri"], form.get("resource"))
        return user if sent == tuple(map(asked.get, ("code_challenge", "redirect_uri", "resource"))) else None

    def _spend(self, form):
        token = form["refresh_token"]
        if not self.rotates:
            return self.refresh.get(token)
        if token in self.spent:
            self.spent_twice.append(token)
        self.spent.add(token)
        return self.refresh.pop(token, None)

    def _revoke(self, request):
        self.access.pop(request.form["token"], None)
        self.refresh.pop(request.form["token"], None)
        return {}

    def _register(self, request):
        client = {"client_id": secrets.token_hex(4), "client_secret": secrets.token_hex(12)}
        self.clients[client["client_id"]] = client["client_secret"]
        return Reply(request.json | client, 201)


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def code_in(page):
    found = re.search(r'id="code">([^<]+)<', page)
    assert found, page
    return found[1]


class Browser:
    """A person's way through the gateway's pages, on the `stack` fixture."""

    def __init__(self, stack, provider, upstream="service"):
        self._stack, self._provider, self._path = stack, provider, f"/connections/{upstream}"

    def get(self, url):
        parts = urlsplit(url)
        return self._stack.request("GET", f"{parts.path}?{parts.query}", key="")

    def link(self, **scope):
        response = self._stack.gateway("POST", self._path, **scope)
        assert response.status == 200, response.text
        return response.json["url"]

    def authorization_url(self, link):
        opened = self.get(link)
        assert opened.status == 303, opened.text
        return opened.headers["location"]

    def finish(self, link, user, **more):
        """The callback's page."""
        return self.get(self._provider.consent(self.authorization_url(link), user, **more))

    def confirm(self, code, **scope):
        return self._stack.gateway("POST", f"{self._path}/confirm", {"code": code}, **scope)

    def connect(self, user, link=None, **scope):
        confirmed = self.confirm(code_in(self.finish(link or self.link(**scope), user).text), **scope)
        assert confirmed.status == 200, confirmed.text
        return confirmed.json

    def state(self, **scope):
        return self._stack.gateway("GET", "/connections", **scope).json["items"][0]["state"]
