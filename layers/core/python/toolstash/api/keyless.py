"""The gateway's routes that take no key: webhooks, and the document that says where to sign in."""

import base64
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api import forms
from toolstash.api.http import Request, reply
from toolstash.api.routing import Routes
from toolstash.reply_models import Invalidated
from toolstash.rules.webhooks import Delivery
from toolstash.services.auth.session import find_agent
from toolstash.services.errors import NotFound
from toolstash.services.webhooks import receive

routes = Routes()


@routes.add(
    "GET",
    "/.well-known/oauth-protected-resource/v1/agents/<agent>/mcp",
    "Find out where to sign in (RFC 9728)",
    needs_key=False,
)
def describe_resource(request: Request, agent: str) -> Response[Any]:
    snapshot = find_agent(request.runtime.store, agent)
    if not (snapshot and snapshot.definition.sign_in):
        raise NotFound("There is no such agent, or it has no `sign_in`.")
    # It loads PyJWT and cryptography, which a call with a key doesn't need.
    from toolstash.services.auth.sign_in import resource_metadata

    return reply(resource_metadata(snapshot, f"{request.origin}/v1/agents/{agent}/mcp"))


@routes.add(
    "POST",
    "/v1/agents/<agent>/webhooks/<name>",
    "Report a change, as a service's own signed payload",
    query=forms.WebhookQuery,
    needs_key=False,
)
def receive_webhook(request: Request, agent: str, name: str) -> Invalidated:
    query, text = request.query(forms.WebhookQuery), request.event.get("body") or ""
    body = base64.b64decode(text) if request.event.get("isBase64Encoded") else text.encode()
    delivery = Delivery(request.event.get("headers") or {}, body)
    records = receive(request.runtime.store, agent, name, query.environment, query.account, delivery)
    return {"invalidated": True, "records": records}
