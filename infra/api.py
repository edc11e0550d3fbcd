"""The HTTP API: `/v1/*` goes to the gateway, and everything else to the admin function."""

import json

from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from infra.functions import Functions
from infra.logs import add_log_group
from infra.settings import Settings
from infra.waivers import waive

# No headers and no query: they carry keys and people's IDs.
ACCESS_LOG = {
    "request_id": "$context.requestId",
    "time": "$context.requestTime",
    "ip": "$context.identity.sourceIp",
    "method": "$context.httpMethod",
    "path": "$context.path",
    "status": "$context.status",
    "bytes": "$context.responseLength",
    "latency_ms": "$context.responseLatency",
    "error": "$context.integrationErrorMessage",
}


class Api(Construct):
    def __init__(self, scope: Construct, settings: Settings, functions: Functions) -> None:
        super().__init__(scope, "Api")
        self.http = apigateway.HttpApi(
            self,
            "Http",
            api_name=settings.name,
            create_default_stage=False,
            default_integration=HttpLambdaIntegration(
                "Admin", functions.admin, scope_permission_to_route=False
            ),
        )
        self.http.add_routes(
            path="/v1/{proxy+}",
            integration=HttpLambdaIntegration("Gateway", functions.gateway, scope_permission_to_route=False),
        )
        log_group = add_log_group(self, "AccessLogs", f"/aws/vendedlogs/{settings.name}-access")
        apigateway.CfnStage(
            self,
            "Stage",
            api_id=self.http.api_id,
            stage_name="$default",
            auto_deploy=True,
            default_route_settings=apigateway.CfnStage.RouteSettingsProperty(
                throttling_rate_limit=settings.throttle_rate, throttling_burst_limit=settings.throttle_burst
            ),
            access_log_settings=apigateway.CfnStage.AccessLogSettingsProperty(
                destination_arn=log_group.log_group_arn, format=json.dumps(ACCESS_LOG)
            ),
        )
        waive(
            self.http, "APIG4", "The functions check toolstash's own keys, so that revoking one acts at once."
        )
