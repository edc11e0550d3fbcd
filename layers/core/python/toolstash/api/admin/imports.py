"""The route that makes tools from an OpenAPI document or an MCP server."""

from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api.admin.sessions import admin_store
from toolstash.api.http import Request, reply
from toolstash.api.importing import ImportBody
from toolstash.api.routing import Routes

routes = Routes("/admin/v1/agents")


@routes.add("POST", "/<agent>/import", "Import tools", body=ImportBody, replies={200: "ImportReport"})
def import_tools(request: Request, agent: str) -> Response[Any]:
    admin_store(request)
    body = request.body(ImportBody)
    return reply(body.import_into(request, agent, body.headers))
