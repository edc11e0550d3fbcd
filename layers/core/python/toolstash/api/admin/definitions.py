"""Routes for agents and their tools, caches and JWTs."""

from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.admin_models import Preview
from toolstash.api import forms
from toolstash.api.admin.sessions import admin_session, admin_store
from toolstash.api.http import Request, empty, page, reply
from toolstash.api.problems import finding_fields
from toolstash.api.routing import Routes
from toolstash.definitions import models
from toolstash.definitions.base import Model
from toolstash.definitions.jsontext import JsonObject
from toolstash.reply_models import Page
from toolstash.services.admin import definitions, listings
from toolstash.services.auth.session import Session, authenticate_admin

routes = Routes("/admin/v1/agents")
_EDIT: dict[str, Any] = {"query": forms.EditQuery, "headers": ("If-Match", "If-None-Match")}
_DELETE: dict[str, Any] = {**_EDIT, "replies": {204: None}}


@routes.add("GET", "", "List agents")
def list_agents(request: Request) -> Page:
    return page(listings.list_agents(admin_store(request)))


@routes.add("GET", "/<agent>", "Get an agent's definition")
def get_agent(request: Request, agent: str) -> Response[Any]:
    return _definition(definitions.get_agent(admin_store(request), agent))


@routes.add("PUT", "/<agent>", "Create or replace an agent", body=models.AgentDefinition, **_EDIT)
def put_agent(request: Request, agent: str) -> Response[Any]:
    terms = _terms(request)
    return _definition(definitions.put_agent(request.runtime.store, agent, request.required_json, terms))


@routes.add("DELETE", "/<agent>", "Delete an agent, with its keys and secrets", **_DELETE)
def delete_agent(request: Request, agent: str) -> Response[Any]:
    definitions.delete_agent(request.runtime.store, agent, _terms(request))
    return empty()


@routes.add("POST", "/<agent>/check", "Check a definition", body=models.AgentDefinition)
def check_agent(request: Request, agent: str) -> Preview:
    found = definitions.preview(admin_store(request), agent, request.required_json)
    warnings = [finding_fields(each) for each in found.warnings]
    return {"warnings": warnings, "edited": found.edited, "may_write": found.may_write}


def _add_section(
    section: str, noun: str, model: type[Model], items: Callable[[Session], list[JsonObject]]
) -> None:
    @routes.add("GET", f"/<agent>/{section}", f"List {noun}s")
    def list_parts(request: Request, agent: str) -> Page:
        return page(items(admin_session(request, agent)))

    @routes.add("GET", f"/<agent>/{section}/<name>", f"Get a {noun}")
    def get_part(request: Request, agent: str, name: str) -> Response[Any]:
        return _definition(definitions.part_of(admin_session(request, agent).snapshot, section, name))

    @routes.add("PUT", f"/<agent>/{section}/<name>", f"Create or replace a {noun}", body=model, **_EDIT)
    def put_part(request: Request, agent: str, name: str) -> Response[Any]:
        store, terms = request.runtime.store, _terms(request)
        return _definition(definitions.put_part(store, agent, section, name, request.required_json, terms))

    @routes.add("DELETE", f"/<agent>/{section}/<name>", f"Delete a {noun}", **_DELETE)
    def delete_part(request: Request, agent: str, name: str) -> Response[Any]:
        definitions.delete_part(request.runtime.store, agent, section, name, _terms(request))
        return empty()


def _terms(request: Request) -> definitions.Terms:
    """Refuses anyone but an admin."""
    author, keep_results = authenticate_admin(request.bearer), request.query(forms.EditQuery).keep_results
    return definitions.Terms(
        author, request.header("if-match"), request.header("if-none-match"), keep_results
    )


def _definition(document: JsonObject) -> Response[Any]:
    return reply(document, headers={"ETag": definitions.etag(document)})


_add_section("tools", "tool", models.Tool, lambda session: listings.list_tools(session.snapshot))
_add_section("caches", "cache", models.Cache, lambda session: listings.list_caches(session.snapshot))
_add_section(
    "jwts", "JWT", models.Jwt, lambda session: listings.list_jwts(session.runtime.store, session.snapshot)
)
