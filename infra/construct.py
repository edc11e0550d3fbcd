"""The whole gateway, as one construct."""

import os
from collections.abc import Sequence

from aws_cdk import Annotations, CfnOutput, Names
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_bedrock as bedrock
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from constructs import Construct

from toolstash.cdk import grants
from toolstash.cdk.api import Api
from toolstash.cdk.approvals import Approvals
from toolstash.cdk.functions import Functions
from toolstash.cdk.layer import Layer
from toolstash.cdk.mcp_servers import McpServers
from toolstash.cdk.monitoring import Monitoring
from toolstash.cdk.network import Network
from toolstash.cdk.schedule import Schedule
from toolstash.cdk.settings import LONGEST_NAME, Architecture, InvalidSettings, Settings
from toolstash.cdk.storage import Storage

_DEFAULT = Settings()


class Toolstash(Construct):
    """A toolstash gateway: its API, functions, storage, schedules and alarms.

    :param name: The prefix of its functions, logs and alarms. By default, made from the construct's path.
    :param functions: Functions that `lambda` tools may invoke.
    :param lambda_functions: More of those, by name or ARN, with `*` as a wildcard.
    :param bedrock_models: Models and inference profiles that `ai` tools may use, also by ID or ARN.
    :param bedrock_guardrails: Guardrails that those tools may apply, by ID or ARN.
    :param mcp_servers: An mcp.json. Each of its `uvx` and `npx` servers gets a function.
    :param allowed_networks: Private address ranges that tools may connect to, as CIDRs.
    :param vpc: A VPC for the functions that run tools.
    :param subnets: Their subnets. By default, the private ones of `vpc`.
    :param security_groups: Their security groups. By default, a new one in `vpc`.
    :param history_days: How long calls stay in the history.
    :param prefetch_workers: How many workers may fetch ahead at once. With 0, none does.
    :param throttle_rate: Requests a second, for each route, before API Gateway answers 429.
    :param throttle_burst: Likewise, in a burst.
    :param alarm_email: An address to subscribe to the alarms.
    :param approval_email: An address to tell of each call that awaits approval.
    :param architecture: The functions' processor.
    """

    url: str
    http_api: apigateway.HttpApi
    stage: apigateway.IHttpStage
    table: dynamodb.Table
    bucket: s3.Bucket
    key: kms.Key
    alarm_topic: sns.Topic
    approval_topic: sns.Topic
    # Only in a VPC. With it, a database or a load balancer can let the tools in.
    connections: ec2.Connections | None

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str | None = None,
        functions: Sequence[lambda_.IFunction | str] = (),
        lambda_functions: Sequence[lambda_.IFunction | str] = (),
        bedrock_models: Sequence[bedrock.IModel | str] = (),
        bedrock_guardrails: Sequence[str] = (),
        mcp_servers: str | os.PathLike[str] | None = None,
        allowed_networks: Sequence[str] = (),
        vpc: ec2.IVpc | None = None,
        subnets: ec2.SubnetSelection | Sequence[ec2.ISubnet | str] = (),
        security_groups: Sequence[ec2.ISecurityGroup | str] = (),
        history_days: int = _DEFAULT.history_days,
        prefetch_workers: int = _DEFAULT.prefetch_workers,
        throttle_rate: int = _DEFAULT.throttle_rate,
        throttle_burst: int = _DEFAULT.throttle_burst,
        alarm_email: str | None = None,
        approval_email: str | None = None,
        architecture: lambda_.Architecture | Architecture = _DEFAULT.architecture,
    ) -> None:
        super().__init__(scope, id)
        _require_lists(
            functions=functions,
            lambda_functions=lambda_functions,
            bedrock_models=bedrock_models,
            bedrock_guardrails=bedrock_guardrails,
            allowed_networks=allowed_networks,
            security_groups=security_groups,
        )
        network = Network(self, vpc, subnets, security_groups)
        invocable = [*functions, *lambda_functions]
        settings = Settings.from_keywords(
            name=self._unique_name() if name is None else name,
            lambda_functions=[each for each in invocable if isinstance(each, str)],
            bedrock_models=[each for each in bedrock_models if isinstance(each, str)],
            bedrock_guardrails=bedrock_guardrails,
            mcp_servers=os.fspath(mcp_servers or ""),
            allowed_networks=allowed_networks,
            subnets=network.subnet_ids,
            security_groups=network.security_group_ids,
            history_days=history_days,
            prefetch_workers=prefetch_workers,
            throttle_rate=throttle_rate,
            throttle_burst=throttle_burst,
            alarm_email=alarm_email or "",
            approval_email=approval_email or "",
            architecture=architecture if isinstance(architecture, str) else architecture.name,
        )
        self._build(
            settings,
            network,
            [each for each in invocable if not isinstance(each, str)],
            [each for each in bedrock_models if not isinstance(each, str)],
        )

    def _unique_name(self) -> str:
        return Names.unique_resource_name(
            self, max_length=LONGEST_NAME, separator="-", allowed_special_characters="-"
        )

    def _build(
        self,
        settings: Settings,
        network: Network,
        tools: Sequence[lambda_.IFunction],
        models: Sequence[bedrock.IModel],
    ) -> None:
        storage = Storage(self, settings.history_days)
        functions = Functions(self, settings, storage, Layer(self, settings.architecture))
        servers = McpServers(self, settings, functions).functions if settings.mcp_servers else {}
        api = Api(self, settings, functions)
        Schedule(self, functions)
        monitoring = Monitoring(self, settings, functions, api)
        self.approval_topic = Approvals(self, functions, api.http.api_endpoint, settings.approval_email).topic

        grants.grant_storage(functions, storage)
        grants.grant_invocations(functions, settings, tools)
        grants.grant_models(functions, settings, models)
        grants.grant_guardrails(functions, settings)
        grants.grant_mcp_servers(functions, servers)
        if settings.subnets:
            grants.grant_vpc_access(functions, servers)
            for function in (*functions.tool_runners, *servers.values()):
                network.attach(function)
        elif settings.allowed_networks:
            Annotations.of(self).add_warning_v2(
                "toolstash:noVpc", "Allowed networks have no route to them: also give a VPC's subnets."
            )

        self.url, self.http_api, self.stage = api.http.api_endpoint, api.http, api.stage
        self.table, self.bucket, self.key = storage.table, storage.bucket, storage.key
        self.alarm_topic, self.connections = monitoring.topic, network.connections

        # `toolstash login` finds the gateway by the first two IDs.
        CfnOutput(self, "Url", value=self.url, description="toolstash's gateway, admin API and console")
        CfnOutput(
            self, "AdminFunction", value=functions.admin.function_name, description="For toolstash login"
        )
        CfnOutput(self, "AlarmTopic", value=self.alarm_topic.topic_arn, description="For toolstash's alarms")
        CfnOutput(
            self,
            "ApprovalTopic",
            value=self.approval_topic.topic_arn,
            description="For calls that await approval",
        )


def _require_lists(**keywords: object) -> None:
    """A string would be taken letter by letter, and the `*` in "orders-*" would open every function."""
    for keyword, value in keywords.items():
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise InvalidSettings(f"{keyword} must be a list, even of one item.")
