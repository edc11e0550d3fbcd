"""A person's way from a link to a confirmed connection."""

import json

from tests.support.oauth_provider import code_in

_PATH = "/connections/drive"


class Connecting:
    """Each method gives the status and the reply of the last request that it got to."""

    def __init__(self, gateway, provider):
        self._gateway, self._provider = gateway, provider

    def connect(self, request, link=None, finisher=None):
        """`finisher` is who confirms, if the person passes their code on."""
        if not link:
            status, reply = self._gateway.as_caller(request, "POST", _PATH)
            if status != 200:
                return status, reply
            link = reply["url"]
        opened, page = self._gateway.fetch("GET", link)
        if opened.status == 303:
            callback = self._provider.consent(opened.headers["Location"], request.key)
            opened, page = self._gateway.fetch("GET", callback)
        if opened.status != 200:
            return opened.status, json.loads(page) if page.startswith("{") else {"detail": page[-400:]}
        return self._confirm(finisher or request, code_in(page))

    def disconnect(self, request):
        return self._gateway.as_caller(request, "DELETE", _PATH)

    def _confirm(self, who, code):
        if who.via == "rest":
            return self._gateway.as_caller(who, "POST", f"{_PATH}/confirm", {"code": code})
        status, reply = self._gateway.call(who, "confirm_connection", {"upstream": "drive", "code": code})
        return 409 if reply.get("status") == "failed" else status, reply
