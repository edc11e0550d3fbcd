"""Routes for an agent's earlier definitions."""

import re
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.admin_models import Rollback, VersionPage
from toolstash.api import forms
from toolstash.api.admin.sessions import admin_store
from toolstash.api.http import Request, reply
from toolstash.api.routing import Routes
from toolstash.services.admin import versions
from toolstash.services.admin.definitions import Terms, etag
from toolstash.services.auth.session import authenticate_admin
from toolstash.services.errors import NotFound

routes = Routes("/admin/v1/agents/<agent>")


@routes.add("GET", "/versions", "List the last 20 definitions, newest first")
def list_versions(request: Request, agent: str) -> VersionPage:
    return {"items": versions.list_versions(admin_store(request), agent), "cursor": None}


@routes.add("GET", "/versions/<version>", "Get an earlier definition")
def get_version(request: Request, agent: str, version: str) -> Response[Any]:
    store = admin_store(request)
    if not re.fullmatch("[0-9]{1,12}", version):
        raise NotFound("There is no such version. A version is a number.")
    return reply(versions.get_version(store, agent, int(version)))


@routes.add(
    "POST",
    "/rollback",
    "Apply an earlier definition",
    body=forms.RollbackBody,
    headers=("If-Match",),
    replies={200: Rollback},
)
def roll_back(request: Request, agent: str) -> Response[Any]:
    terms = Terms(authenticate_admin(request.bearer), request.header("if-match"))
    store, body = request.runtime.store, request.body(forms.RollbackBody)
    done = versions.roll_back(store, agent, body.version, terms, body.force, body.same_people)
    return reply(done, headers={"ETag": etag(done["definition"])})
