"""Routes for erasing someone's data, and for a table that has been restored."""

from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.admin_models import Erasure
from toolstash.api import forms
from toolstash.api.admin.sessions import admin_session
from toolstash.api.http import Request, reply
from toolstash.api.routing import Routes
from toolstash.services.admin import erasing, restoring

routes = Routes("/admin/v1/agents/<agent>")


@routes.add("POST", "/erase", "Erase an account's or a person's data", body=forms.EraseBody, status=202)
def erase(request: Request, agent: str) -> Erasure:
    session, body = admin_session(request, agent), request.body(forms.EraseBody)
    return erasing.erase(session, body.environment, body.account, body.person)


@routes.add("GET", "/erase/<id>", "See how far an erasure has come")
def get_erasure(request: Request, agent: str, id: str) -> Erasure:
    return erasing.describe_erasure(admin_session(request, agent), id)


@routes.add("POST", "/restored", "Make the agent safe after a restore from a backup")
def make_safe(request: Request, agent: str) -> Response[Any]:
    return reply(restoring.make_safe(admin_session(request, agent)))
