"""The HTTP API: `/v1/*` and `/.well-known/*` go to the gateway, and everything else to the admin function."""

import json

from aws_cdk import ArnFormat, Stack
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from toolstash.cdk.functions import Functions
from toolstash.cdk.logs import add_log_group
from toolstash.cdk.settings import Settings
from toolstash.cdk.waivers import waive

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
    "route": "$context.routeKey",
    "lambda_request_id": "$context.integration.requestId",
    # Why API Gateway couldn't run the function, or use its reply. The function's own log has nothing then.
    "error": "$context.integrationErrorMessage",
}


class Api(Construct):
    def __init__(self, scope: Construct, settings: Settings, functions: Functions) -> None:
        super().__init__(scope, "Api")
        # Each route gets an invoke permission of its own. CDK's one for a whole API is `API/*/*/*`, which
        # doesn't cover the default route: that invokes as `API/$default/$default`.
        self.http = apigateway.HttpApi(
            self,
            "Http",
            api_name=settings.name,
            create_default_stage=False,
            default_integration=HttpLambdaIntegration("Admin", functions.admin),
        )
        gateway = HttpLambdaIntegration("Gateway", functions.gateway)
        self.http.add_routes(path="/v1/{proxy+}", integration=gateway)
        self.http.add_routes(
            path="/.well-known/{proxy+}", methods=[apigateway.HttpMethod.GET], integration=gateway
        )
        log_group = add_log_group(self, "AccessLogs", f"/aws/vendedlogs/{settings.name}-access")
        # API Gateway drops the `:*` that ends a log group's own ARN, which would show as drift for ever.
        destination = Stack.of(self).format_arn(
            service="logs",
            resource="log-group",
            resource_name=log_group.log_group_name,
            arn_format=ArnFormat.COLON_RESOURCE_NAME,
        )
        stage = apigateway.CfnStage(
            self,
            "Stage",
            api_id=self.http.api_id,
            stage_name="$default",
            auto_deploy=True,
            default_route_settings=apigateway.CfnStage.RouteSettingsProperty(
                throttling_rate_limit=settings.throttle_rate, throttling_burst_limit=settings.throttle_burst
            ),
            access_log_settings=apigateway.CfnStage.AccessLogSettingsProperty(
                destination_arn=destination, format=json.dumps(ACCESS_LOG)
            ),
        )
        self.stage = apigateway.HttpStage.from_http_stage_attributes(
            self, "DefaultStage", api=self.http, stage_name=stage.ref
        )
        waive(
            self.http, "APIG4", "The functions check toolstash's own keys, so that revoking one acts at once."
        )
