"""The API that operators call, and the console that is built on it."""

from typing import Any

from aws_lambda_powertools.event_handler import Response

from toolstash.api.admin import (
    activity,
    advice,
    console,
    credentials,
    definitions,
    imports,
    schedules,
    upkeep,
    versions,
)
from toolstash.api.http import Request, reply
from toolstash.api.mcp import dispatcher
from toolstash.api.mcp.builder import BuilderServer
from toolstash.api.routing import Api, Routes

routes = Routes("/admin/v1")
routes += [
    *definitions.routes,
    *versions.routes,
    *imports.routes,
    *credentials.routes,
    *activity.routes,
    *advice.routes,
    *schedules.routes,
    *upkeep.routes,
    *console.routes,
]


@routes.add("POST", "/mcp")
def serve_mcp(request: Request) -> Response[Any]:
    return dispatcher.serve(request, BuilderServer(request))


@routes.add("GET", "/openapi.json")
def describe(_: Request) -> Response[Any]:
    from toolstash.api.openapi import document

    return reply(document("toolstash admin", routes))


api = Api(routes)
