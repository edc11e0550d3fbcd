"""The OAuth provider at which people connect. Its refresh tokens work once, and it records each use."""

import random
import secrets
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.soak.history import Visit
from tests.soak.leaks import name_of, planted
from tests.soak.replies import as_json

_TOKEN_SECONDS = 10
# Of every hundred renewals.
FAULTS = {"outage": 5, "consent withdrawn": 2, "renewer killed": 1, "reply lost": 2}


def tokens_for(number):
    """Their names lead back to the visit that gave them."""
    return {"access_token": planted(number), "refresh_token": planted(f"from-{number}")}


class Provider:
    def __init__(self, shop, history, clock, seed, kill_busy):
        self.faulty = False
        self._shop, self._history, self._clock = shop, history, clock
        self._chance = random.Random(seed)
        self._kill_busy = kill_busy
        self._grants = {}
        self._spent = set()

    def consent(self, authorization_url, key):
        """The callback's URL, once the person has agreed to the grant of that name."""
        asked, code = dict(parse_qsl(urlsplit(authorization_url).query)), secrets.token_hex(8)
        self._grants[code] = key
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def answer(self, form):
        if "grant_type" not in form:
            # A revocation, or a look at whether anybody answers.
            return as_json(200, {})
        with self._clock.holding():
            if form["grant_type"] == "authorization_code":
                return _tokens(self._record("grant", self._grants.pop(form["code"])))
            return self._renew(form["refresh_token"])

    def _renew(self, token):
        fault = self._draw_fault()
        if fault == "outage":
            return as_json(503, {"echo": token})
        name = name_of(token)
        number = self._record("renewal", self._history.visits[int(name.removeprefix("from-"))].key, name)
        is_dead = name in self._spent or fault == "consent withdrawn"
        self._spent.add(name)
        if fault == "renewer killed":
            self._kill_busy("gateway", "worker")
        if fault == "reply lost":
            raise ConnectionAbortedError
        self._clock.sleep(self._chance.choice([0, 0.05, 0.3]))
        return as_json(400, {"error": "invalid_grant", "echo": token}) if is_dead else _tokens(number)

    def _draw_fault(self):
        [fault] = self._chance.choices([*FAULTS, None], [*FAULTS.values(), 100 - sum(FAULTS.values())])
        if not (fault and self.faulty):
            return None
        self._history.faults.append(f"provider: {fault}")
        return fault

    def _record(self, action, key, token=""):
        visit = replace(Visit.by(*key.split("/")[:3]), action=action, key=key, token=token)
        return self._shop.record(visit)["number"]


def _tokens(number):
    return as_json(200, tokens_for(number) | {"token_type": "bearer", "expires_in": _TOKEN_SECONDS})
