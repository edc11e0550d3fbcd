"""The route that says when each schedule last ran."""

from toolstash.api.admin.sessions import admin_store
from toolstash.api.http import Request, page
from toolstash.api.routing import Routes
from toolstash.reply_models import Page
from toolstash.services import schedules

routes = Routes("/admin/v1")


@routes.add("GET", "/schedules", "List the schedules, and when each last ran")
def list_schedules(request: Request) -> Page:
    return page(schedules.list_schedules(admin_store(request)))
