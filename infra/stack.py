"""The whole deployment."""

from aws_cdk import Annotations, CfnOutput, Stack
from constructs import Construct

from infra import grants
from infra.api import Api
from infra.functions import Functions
from infra.layer import Layer
from infra.monitoring import Monitoring
from infra.schedule import Schedule
from infra.settings import Settings
from infra.storage import Storage


class ToolstashStack(Stack):
    def __init__(self, scope: Construct, settings: Settings) -> None:
        super().__init__(
            scope, settings.name, description="toolstash: a gateway that caches agents' tool calls"
        )
        storage = Storage(self, settings.history_days)
        functions = Functions(self, settings, storage, Layer(self, settings.architecture))
        api = Api(self, settings, functions)
        Schedule(self, functions)
        monitoring = Monitoring(self, settings, functions, api)

        grants.grant_storage(functions, storage)
        grants.grant_invocations(functions, settings)
        grants.grant_models(functions, settings)
        if settings.subnets:
            grants.grant_vpc_access(functions)
        elif settings.allowed_networks:
            Annotations.of(self).add_warning_v2(
                "toolstash:noVpc",
                "allowedNetworks gives no route to those addresses: also set subnets and securityGroups.",
            )

        CfnOutput(self, "Url", value=api.http.api_endpoint, description="The gateway, admin API and console")
        CfnOutput(self, "AdminFunction", value=functions.admin.function_name, description="Used by login")
        CfnOutput(self, "AlarmTopic", value=monitoring.topic.topic_arn, description="Notified by every alarm")
