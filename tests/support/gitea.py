"""A real Gitea on loopback: an API that others wrote, with tokens, paging, webhooks and a Swagger file."""

import os
import secrets
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.local import eventually
from tests.support.prerequisites import require

_ADMIN = "site-admin"
_PASSWORD = secrets.token_urlsafe(16)
# Left to its defaults, Gitea listens on every interface, and calls out for updates and avatars.
_SETTINGS = """\
RUN_MODE = prod
WORK_PATH = {folder}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[oauth2]
INVALIDATE_REFRESH_TOKENS = true
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[actions]
ENABLED = false
[log]
LEVEL = warn
"""


class Gitea:
    """Tests share one, so each makes users and repositories of its own."""

    def __init__(self, url, client):
        self.url = url
        self.api = f"{url}/api/v1"
        self.swagger_url = f"{url}/swagger.v1.json"
        self._client = client

    def request(self, method, path, body=None, *, token=None, user=_ADMIN):
        """The JSON of a request under /api/v1 that must succeed. The administrator's, unless told."""
        sender = {"headers": {"Authorization": f"token {token}"}} if token else {"auth": (user, _PASSWORD)}
        reply = self._client.request(method, self.api + path, json=body, **sender)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def new_user(self):
        """The name and the token of a new user."""
        name = f"user-{secrets.token_hex(4)}"
        account = {"username": name, "email": f"{name}@example.com", "password": _PASSWORD}
        self.request("POST", "/admin/users", account | {"must_change_password": False})
        token = self.request("POST", f"/users/{name}/tokens", {"name": "tests", "scopes": ["all"]}, user=name)
        return name, token["sha1"]

    def new_repository(self, owner, *, collaborators=(), issues=0):
        """The `OWNER/NAME` of a new private repository, whose issues are titled `Issue 1` and so on."""
        settings = {"name": f"repo-{secrets.token_hex(4)}", "private": True}
        name = self.request("POST", "/user/repos", settings, user=owner)["full_name"]
        for each in collaborators:
            self.request("PUT", f"/repos/{name}/collaborators/{each}", {"permission": "write"}, user=owner)
        for number in range(1, issues + 1):
            self.request("POST", f"/repos/{name}/issues", {"title": f"Issue {number}"}, user=owner)
        return name

    def new_application(self, redirect_uri):
        """The ID and the secret of a new OAuth client."""
        settings = {
            "name": secrets.token_hex(4),
            "redirect_uris": [redirect_uri],
            "confidential_client": True,
        }
        made = self.request("POST", "/user/applications/oauth2", settings)
        return made["client_id"], made["client_secret"]

    def log_in(self, page, user):
        """In a browser's page that is at Gitea's login."""
        page.locator("#user_name").fill(user)
        page.locator("#password").fill(_PASSWORD)
        page.get_by_role("button", name="Sign In", exact=True).click()

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self._client.get(f"{self.api}/version").is_success
        return False


@contextmanager
def running_gitea(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings, log = folder / "app.ini", folder / "gitea.log"
    settings.write_text(_SETTINGS.format(folder=folder, port=port))
    gitea = [require("gitea"), "--config", settings, "--work-path", folder]
    admin = ["--username", _ADMIN, f"--password={_PASSWORD}", "--email", "admin@example.com", "--admin"]
    with log.open("w") as output, httpx.Client(trust_env=False, timeout=60) as client:
        options = {"env": {"PATH": os.environ["PATH"], "HOME": folder}, "stdout": output, "stderr": output}
        process = subprocess.Popen([*gitea, "web"], **options)
        try:
            server = Gitea(f"http://127.0.0.1:{port}", client)
            eventually(lambda: server.is_ready() or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
            made = subprocess.run([*gitea, "admin", "user", "create", *admin], check=False, **options)
            assert made.returncode == 0, log.read_text()
            yield server
        finally:
            process.kill()
            process.wait()
