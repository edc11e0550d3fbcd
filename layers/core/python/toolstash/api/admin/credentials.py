"""Routes for keys and secrets."""

from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.admin_models import NewKey
from toolstash.api import forms
from toolstash.api.admin.sessions import admin_session, admin_store, session_that_can
from toolstash.api.http import Request, empty, page
from toolstash.api.routing import Routes
from toolstash.reply_models import Page
from toolstash.services.admin import secrets
from toolstash.services.auth import api_keys
from toolstash.services.auth.principal import RequestedScope
from toolstash.store.keys import ADMIN

routes = Routes("/admin/v1")


@routes.add("GET", "/keys", "List admin keys")
def list_admin_keys(request: Request) -> Page:
    return page(api_keys.list_keys(admin_store(request), ADMIN))


@routes.add("POST", "/keys", "Make an admin key", body=forms.AdminKeyBody, status=201)
def create_admin_key(request: Request) -> NewKey:
    store, body = admin_store(request), request.body(forms.AdminKeyBody)
    return api_keys.create_admin_key(store, body.name, body.expires_at)


@routes.add("DELETE", "/keys/<key>", "Revoke an admin key", replies={204: None})
def revoke_admin_key(request: Request, key: str) -> Response[Any]:
    api_keys.revoke_key(admin_store(request), ADMIN, key)
    return empty()


@routes.add("GET", "/agents/<agent>/keys", "List an agent's keys")
def list_agent_keys(request: Request, agent: str) -> Page:
    return page(api_keys.list_keys(request.runtime.store, admin_session(request, agent).snapshot.uid))


@routes.add("POST", "/agents/<agent>/keys", "Make an agent key", body=forms.AgentKeyBody, status=201)
def create_agent_key(request: Request, agent: str) -> NewKey:
    snapshot = admin_session(request, agent).snapshot
    grant = request.body(forms.AgentKeyBody).as_dict()
    return api_keys.create_agent_key(request.runtime.store, snapshot, grant)


@routes.add("DELETE", "/agents/<agent>/keys/<key>", "Revoke an agent key", replies={204: None})
def revoke_agent_key(request: Request, agent: str, key: str) -> Response[Any]:
    api_keys.revoke_key(request.runtime.store, admin_session(request, agent).snapshot.uid, key)
    return empty()


@routes.add("GET", "/agents/<agent>/secrets", "List secrets, and where they are set")
def list_secrets(request: Request, agent: str) -> Page:
    return page(secrets.list_secrets(admin_session(request, agent)))


@routes.add(
    "PUT", "/agents/<agent>/secrets/<name>", "Set a secret", body=forms.SecretBody, replies={204: None}
)
def set_secret(request: Request, agent: str, name: str) -> Response[Any]:
    session = session_that_can(request, agent, "secrets")
    body = request.body(forms.SecretBody)
    secrets.set_secret(session, name, RequestedScope(body.environment, body.account, body.person), body.value)
    return empty()


@routes.add(
    "DELETE", "/agents/<agent>/secrets/<name>", "Unset a secret", query=forms.ScopeQuery, replies={204: None}
)
def delete_secret(request: Request, agent: str, name: str) -> Response[Any]:
    secrets.delete_secret(
        session_that_can(request, agent, "secrets"), name, request.query(forms.ScopeQuery).scope
    )
    return empty()
