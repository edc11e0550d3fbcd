"""The route that makes tools from an OpenAPI document or an MCP server."""

from toolstash.admin_models import ImportReport
from toolstash.api.admin.sessions import admin_store
from toolstash.api.http import Request
from toolstash.api.importing import ImportBody
from toolstash.api.routing import Routes

routes = Routes("/admin/v1/agents")


@routes.add("POST", "/<agent>/import", "Import tools", body=ImportBody)
def import_tools(request: Request, agent: str) -> ImportReport:
    admin_store(request)
    body = request.body(ImportBody)
    return body.import_into(request, agent, body.headers)
