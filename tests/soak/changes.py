"""The requests by which an operator, or the shop itself, changes something or decides on a call."""

import hmac
import json

from tests.soak import agent
from tests.soak.gateway import CALLING
from tests.soak.leaks import planted


class Changes:
    def __init__(self, gateway, urls):
        self._gateway, self._urls = gateway, urls

    def set_up(self, accounts, environments):
        status, reply = self._gateway.as_admin("PUT", "", agent.definition(self._urls, accounts))
        assert status < 300, reply
        for environment in environments:
            secret = {"environment": environment, "value": _app_secret(environment)}
            self._gateway.as_admin("PUT", "/secrets/app_secret", secret)
            self._gateway.make_keys(environment)

    def make(self, request):
        """The status and the reply."""
        as_admin = self._gateway.as_admin
        owner = {"environment": request.environment, "account": request.account, "person": request.person}
        match request.action:
            case "clear":
                return as_admin("POST", f"/tools/{request.tool}/clear", {})
            case "edit":
                tool = agent.edition_of(self._urls.shop, request.tool, request.token)
                return as_admin("PUT", f"/tools/{request.tool}", tool)
            case "secret":
                return as_admin("PUT", f"/secrets/{request.tool}", owner | {"value": planted(request.key)})
            case "erase":
                return as_admin("POST", "/erase", owner)
            case "approve" | "deny":
                return as_admin("POST", f"/calls/{request.about}/{request.action}", {})
        if request.via == "webhook":
            return self._deliver(request)
        body = {"records": [f"order:{request.order}"]} if request.order else {}
        return self._gateway.as_caller(request, "POST", "/invalidate", body)

    def _deliver(self, request):
        payload = {"order": request.order} if request.order else {}
        [other] = set(agent.ENVIRONMENTS) - {request.environment}
        secret = _app_secret(other if request.shows == "forged signature" else request.environment)
        digest = hmac.digest(secret.encode(), json.dumps(payload, separators=(",", ":")).encode(), "sha256")
        path = f"{CALLING}/webhooks/shop?environment={request.environment}&account={request.account}"
        return self._gateway.send("POST", path, payload, {"X-Hub-Signature-256": f"sha256={digest.hex()}"})


def _app_secret(environment):
    return planted(f"app-of-{environment}")
