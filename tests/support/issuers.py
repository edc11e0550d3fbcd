"""OpenID providers on loopback: a real one, and one whose keys and tokens a test makes."""

import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
from joserfc import jwk, jwt

from tests.support.local import eventually
from tests.support.prerequisites import require

_PROVIDER = Path(__file__).with_name("openid")
RSA_KEY = jwk.RSAKey.generate_key(2048, {"kid": "first"})


class ScriptedIssuer:
    """Its tokens are signed by joserfc, which shares no code with the gateway's PyJWT."""

    def __init__(self, upstream, path="/issuer"):
        self.url, self.keys = upstream.url + path, [RSA_KEY]
        self._upstream = upstream
        configuration = {"issuer": self.url, "jwks_uri": f"{upstream.url}/jwks"}
        upstream.on(f"{path.rstrip('/')}/.well-known/openid-configuration", configuration)
        upstream.on("/jwks", lambda _: {"keys": [key.as_dict(private=False) for key in self.keys]})

    @property
    def fetches(self):
        return len(self._upstream.seen("/jwks"))

    def token(self, key=RSA_KEY, header=None, **claims):
        """An RFC 9068 access token for alice. A member that is None is left out."""
        header = {"alg": "RS256", "typ": "at+jwt", "kid": key.kid, **(header or {})}
        usual = {"iss": self.url, "aud": "toolstash", "sub": "alice", "exp": int(time.time()) + 3600}
        return jwt.encode(_given(header), _given(usual | claims), key, [header["alg"]], default_type=None)


def _given(members):
    return {name: value for name, value in members.items() if value is not None}


@contextmanager
def real_issuer(folder):
    """The URL of npm's oidc-provider."""
    node, log = require("node"), folder / "issuer.log"
    if not (_PROVIDER / "node_modules/oidc-provider").exists():
        subprocess.run([require("npm"), "ci", "--ignore-scripts", "--no-audit"], cwd=_PROVIDER, check=True)
    with log.open("w") as output:
        process = subprocess.Popen([node, _PROVIDER / "provider.mjs"], stdout=output, stderr=output)
    try:
        eventually(lambda: "issuer http" in log.read_text() or process.poll() is not None, 90)
        assert process.poll() is None, log.read_text()
        yield re.search(r"issuer (http\S+)", log.read_text())[1]
    finally:
        process.kill()
        process.wait()


def log_in(url, person):
    """Does what that person would in a browser: the login form, and the consent form. Gives the last page."""
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=30) as browser:
        page = browser.get(url)
        for form in ({"prompt": "login", "login": person, "password": "any"}, {"prompt": "consent"}):
            assert page.is_success, page.text
            page = browser.post(page.url, data=form)
        return page.text
