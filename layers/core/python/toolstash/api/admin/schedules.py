"""The route that says when each schedule last ran."""

from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api.admin.sessions import admin_store
from toolstash.api.http import Request, page
from toolstash.api.routing import Routes
from toolstash.services import schedules

routes = Routes("/admin/v1")


@routes.add("GET", "/schedules", "List the schedules, and when each last ran", replies={200: "Page"})
def list_schedules(request: Request) -> Response[Any]:
    return page(schedules.list_schedules(admin_store(request)))
