"""Each check tries one thing, and raises `Fault` if that doesn't work."""

import re
import secrets
import time
from typing import Any
from urllib.parse import urljoin

import jwt

from toolstash.cli import phrases
from toolstash.cli.doctor.probe import REDEPLOY, Fault, Probe, missing_grant
from toolstash.cli.output import note

# A rule fires once a minute, at any second of it, and a run may take most of another.
_ON_TIME_SECONDS = 90
_OVERDUE_SECONDS = 180
_POLL_SECONDS = 1
_ENVIRONMENT = "production"
_REPORT = "This is a fault in toolstash. Please report it, with the gateway function's log."

_RANDOM = "Math.random().toString(36).slice(2)"
_TOOLS = {
    "read": {"code": {"source": f"return {_RANDOM}"}, "reuse": {"ttl": 300}, "reads": ["record"]},
    "write": {"code": {"source": "return true"}, "writes": ["record"]},
    # About 260 KB when compressed: twice what an item holds.
    "large": {
        "code": {"source": f"return Array.from({{length: 36000}}, () => {_RANDOM}).join('')"},
        "reuse": {"ttl": 300},
    },
    # A timeout that no request can wait for sends a call to the worker.
    "slow": {"code": {"source": "return 'from the worker'"}, "timeout": 60},
}


class Checks:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._agent = f"doctor_{secrets.token_hex(4)}"
        self._admin = f"/admin/v1/agents/{self._agent}"
        self._gateway = f"/v1/agents/{self._agent}"
        self._key = ""
        self._secret = f"not a host {secrets.token_hex(24)}"
        self._definition: dict[str, Any] = {
            "description": "Made by toolstash doctor, which deletes it again.",
            "secrets": {"signing_key": {}},
            # No such host can exist, so nobody can sign in.
            "sign_in": {"nobody": {"issuer": "https://issuer.invalid", "audience": "doctor"}},
            "tools": _TOOLS,
        }

    def admin_routes(self) -> None:
        self._probe.json("GET", "/admin/v1/agents")

    def console_files(self) -> None:
        page = self._probe.send("GET", "/console/")
        files = re.findall(r'<(?:script|link)\b[^>]*\b(?:src|href)="([^":]+)"', page.text)
        if not files:
            raise Fault("/console/ is not the console's page.", "Check what stands in front of the gateway.")
        for file in files:
            self._probe.send("GET", urljoin("/console/", file))

    def scratch_agent(self) -> None:
        self._probe.json("PUT", self._admin, self._definition)

    def agent_key(self) -> None:
        self._key = self._probe.json("POST", f"{self._admin}/keys", {"name": "doctor"})["key"]
        self._probe.json("GET", f"{self._gateway}/tools", key=self._key)

    def miss_and_hit(self) -> None:
        self._store_and_reuse("read", "DynamoDB", "dynamodb:UpdateItem", "dynamodb:BatchGetItem")

    def write(self) -> None:
        self._call("read")
        self._call("write")
        if self._call("read")["cache"]["status"] == "hit":
            raise Fault("A result was served after a write that reaches it.", _REPORT)

    def history(self) -> None:
        call = self._call("write")
        recorded = self._probe.json("GET", f"{self._admin}/calls")["items"]
        if call["id"] not in [each["id"] for each in recorded]:
            raise Fault(
                "A call ran, but the gateway couldn't write its history.",
                missing_grant("gateway", "dynamodb:BatchWriteItem"),
            )

    def value_in_s3(self) -> None:
        self._store_and_reuse("large", "S3", "s3:PutObject", "s3:GetObject")

    def secret(self) -> None:
        body = {"value": self._secret, "environment": _ENVIRONMENT}
        self._probe.send("PUT", f"{self._admin}/secrets/signing_key", body)
        # The gateway must decrypt the secret to redact it, and withholds the result if it can't.
        echo = {"code": {"source": f"return '{self._secret}'"}}
        self._probe.json("PUT", f"{self._admin}/tools/echo", echo)
        call = self._attempt("echo")
        is_withheld = call["status"] == "failed" and call["error"]["code"] == "store_unavailable"
        if is_withheld or call.get("result") == self._secret:
            raise Fault(
                "The gateway couldn't decrypt a secret with KMS.", missing_grant("gateway", "kms:Decrypt")
            )
        _require_success(call, "gateway")

    def jwt(self) -> None:
        # A token is signed for a tool that sends it. This one's host is no host, so nothing is ever sent.
        sender = {"url": "https://${secret:signing_key}/", "headers": {"Authorization": "${cache:token}"}}
        signing = {
            "caches": {"token": {"description": "A signed token", "ttl": 300}},
            "jwts": {"token": {"cache": "token", "algorithm": "HS256", "key": "signing_key"}},
            "tools": {**_TOOLS, "send": {"http": sender}},
        }
        self._probe.json("PUT", self._admin, self._definition | signing)
        self._attempt("send")
        token = self._probe.json("GET", f"{self._admin}/caches/token/value")["value"]
        if not token:
            cause = "The gateway couldn't sign a token and store it, which takes KMS and DynamoDB."
            raise Fault(cause, missing_grant("gateway"))
        try:
            # This machine's clock is not on trial.
            jwt.decode(token, self._secret, ["HS256"], {"verify_exp": False, "verify_iat": False})
        except jwt.InvalidTokenError as error:
            raise Fault(f"The token isn't valid: {error}", _REPORT) from None

    def worker(self) -> None:
        call = self._attempt("slow")
        if call["status"] == "running":
            raise Fault(
                "The worker didn't run a call within 25 s.",
                "Its log, /aws/lambda/NAME-worker, shows a crash or a missing grant. If that is empty, "
                "Lambda is throttling it: check the account's concurrency quota.",
            )
        _require_success(call, "worker")

    def mcp(self) -> None:
        def ask(method: str, **params: Any) -> Any:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            reply = self._probe.json("POST", f"{self._gateway}/mcp", message, self._key)
            if "error" in reply or reply["result"].get("isError"):
                raise Fault(f"{method} failed: {reply.get('error') or reply['result']}", _log_of("gateway"))
            return reply["result"]

        client = {"name": "toolstash doctor", "version": "1"}
        ask("initialize", protocolVersion="2025-03-26", capabilities={}, clientInfo=client)
        if "read" not in [tool["name"] for tool in ask("tools/list")["tools"]]:
            raise Fault("tools/list left out a tool.", _REPORT)
        ask("tools/call", name="read", arguments={})

    def discovery(self) -> None:
        """It has a route of its own, and so a permission of its own."""
        self._probe.json("GET", f"/.well-known/oauth-protected-resource{self._gateway}/mcp", key=self._key)

    def delete_agent(self) -> None:
        try:
            self._probe.send("DELETE", self._admin)
        except Fault as fault:
            advice = f"{fault.advice} Then delete the agent {self._agent} in the console."
            raise Fault(fault.cause, advice) from None

    def schedule(self, function: str, give_up_at: float) -> None:
        """Waits for a run that is due, as the first one is after a deploy. `give_up_at` is monotonic."""
        age = self._age_of_last_run(function)
        if _is_due(age) and time.monotonic() < give_up_at:
            note(f"Waiting for the {function}'s next run, which may take a minute.")
        while _is_due(age) and time.monotonic() < give_up_at:
            time.sleep(_POLL_SECONDS)
            age = self._age_of_last_run(function)
        advice = f"Its EventBridge rule is off, unless /aws/lambda/NAME-{function} shows runs that fail."
        if age is None:
            cause = f"The {function} has never finished a run. The first comes a minute after a deploy."
            raise Fault(cause, f"{advice} {REDEPLOY}")
        if age > _ON_TIME_SECONDS:
            cause = f"The {function} last finished a run {phrases.span(age)} ago, and should every minute."
            raise Fault(cause, f"{advice} {REDEPLOY}")

    def _age_of_last_run(self, function: str) -> float | None:
        items = self._probe.json("GET", "/admin/v1/schedules")["items"]
        age: float | None = next(item["age"] for item in items if item["name"] == function)
        return age

    def _store_and_reuse(self, tool: str, service: str, writing: str, reading: str) -> None:
        miss = self._call(tool)
        if not miss["cache"]["stored"]:
            cause = f"The gateway couldn't store a result in {service} ({miss['cache']['not_stored']})."
            raise Fault(cause, missing_grant("gateway", writing))
        hit = self._call(tool)
        if hit["cache"]["status"] != "hit":
            cause = f"The gateway couldn't read a result back from {service} ({hit['cache']['reason']})."
            raise Fault(cause, missing_grant("gateway", reading))
        if hit["result"] != miss["result"]:
            raise Fault("A hit differs from the run that it reuses.", _REPORT)

    def _attempt(self, tool: str) -> Any:
        return self._probe.json("POST", f"{self._gateway}/tools/{tool}/calls", {}, self._key)

    def _call(self, tool: str) -> Any:
        call = self._attempt(tool)
        _require_success(call, "gateway")
        return call


def _is_due(age: float | None) -> bool:
    """Whether a run may yet come: the first, or one that is only a little late."""
    return age is None or _ON_TIME_SECONDS < age <= _OVERDUE_SECONDS


def _require_success(call: Any, function: str) -> None:
    if call["status"] != "succeeded":
        error = phrases.failure(call["error"])
        advice = missing_grant(function) if "AccessDenied" in error else _log_of(function)
        raise Fault(f"A call failed in the {function}: {error}", advice)


def _log_of(function: str) -> str:
    return f"The {function} function's log, /aws/lambda/NAME-{function}, has the cause."
