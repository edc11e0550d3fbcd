"""Doctor's requests, and what a failed one means. Nothing is retried, since that would hide a fault."""

from typing import Any

import httpx

from toolstash.cli.connection import Connection
from toolstash.client.transport import Gateway

REDEPLOY = "`cdk drift` shows what was changed by hand, and `cdk deploy --revert-drift` restores it."
_WRONG_URL = (
    "Check the URL: it is the stack's Url output, with no path. `toolstash login --stack NAME` finds it."
)


class Fault(Exception):
    """What a check found, and what to do about it."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice


def missing_grant(function: str, action: str = "") -> str:
    return (
        f"Most likely the {function} function's role lacks a grant{action and f' ({action})'}, or a policy "
        f'denies it. Its log has AWS\'s own message, under "store refused". {REDEPLOY}'
    )


class Probe:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._http = httpx.Client(trust_env=Gateway(connection.url, connection.key).may_use_proxy)

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, body: Any = None, key: str | None = None) -> httpx.Response:
        """With the admin key, unless another is given. Raises `Fault` unless the request succeeds."""
        gateway = Gateway(self._connection.url, key or self._connection.key)
        try:
            response = self._http.send(gateway.request(method, path, body), follow_redirects=method == "GET")
        except httpx.RequestError as error:
            cause = f"No reply from {gateway.url}: {str(error) or type(error).__name__}"
            raise Fault(cause, _WRONG_URL) from None
        if not response.is_success:
            raise _diagnose(response, "gateway" if path.startswith(("/v1/", "/.well-known/")) else "admin")
        return response

    def json(self, method: str, path: str, body: Any = None, key: str | None = None) -> Any:
        response = self.send(method, path, body, key)
        try:
            return response.json()
        except ValueError:
            raise Fault(f"{method} {path} didn't answer with JSON.", _WRONG_URL) from None


def _diagnose(response: httpx.Response, function: str) -> Fault:
    request, status = response.request, response.status_code
    answered = f"{request.method} {request.url.path} answered {status}"
    try:
        problem = response.json()
        detail, request_id = problem["detail"], problem.get("request_id")
    except (ValueError, LookupError, TypeError):
        # Every error of toolstash's own is a problem document, so something in front of it answered.
        request_id = response.headers.get("apigw-requestid")
        cause = f"{answered}, and not from toolstash: {response.text[:200].strip()}"
        advice = _advice_in_front(status, function)
    else:
        cause, advice = f"{answered}: {detail}", _advice_inside(status, str(detail), function)
    return Fault(f"{cause} (request {request_id})" if request_id else cause, advice)


def _advice_in_front(status: int, function: str) -> str:
    if status in (500, 502):
        return (
            f"API Gateway couldn't run the {function} function: the route has no permission to invoke it, "
            f"or it crashes. `error` in the access log, /aws/vendedlogs/NAME-access, says which. {REDEPLOY}"
        )
    if status in (503, 504):
        return (
            f"The {function} function timed out, or Lambda throttled it. Check the account's concurrency "
            "quota and, in a VPC, that its subnets reach DynamoDB, S3, KMS and Lambda."
        )
    if status == 429:
        return "API Gateway is throttling requests. Raise the stack's throttle rate and burst."
    return _WRONG_URL


def _advice_inside(status: int, detail: str, function: str) -> str:
    if status in (401, 403):
        return "Doctor needs an admin key. Check TOOLSTASH_KEY, or run `toolstash login --stack NAME`."
    if "AccessDenied" in detail:
        return missing_grant(function)
    if status >= 500:
        return (
            f"The {function} function's log, /aws/lambda/NAME-{function}, has the cause under that request."
        )
    return "The gateway may be of another version than this command. Deploy the one that you have installed."
