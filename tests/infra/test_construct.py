"""The construct in an app of the user's own."""

import json
from pathlib import Path
from types import SimpleNamespace

import aws_cdk as cdk
import cfnlint.api
import pytest
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_bedrock as bedrock
from aws_cdk import aws_certificatemanager as certificates
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_lambda as lambda_
from cdk_nag import AwsSolutionsChecks

from tests.infra.template import FUNCTIONS, TOOL_RUNNERS, Template, who_may, who_may_invoke
from toolstash.cdk import InvalidSettings, Toolstash

pytestmark = pytest.mark.timeout(300)

ACCOUNT, REGION = "123456789012", "eu-west-1"
# Some of what `cdk init` turns on, and that changes how policies and log groups are made.
FLAGS = {
    "@aws-cdk/aws-iam:minimizePolicies": True,
    "@aws-cdk/aws-lambda:useCdkManagedLogGroup": True,
    "@aws-cdk/core:enablePartitionLiterals": True,
    f"availability-zones:account={ACCOUNT}:region={REGION}": ["eu-west-1a", "eu-west-1b"],
}


@pytest.fixture(scope="module")
def synthesized(tmp_path_factory):
    """Two stacks for one account: one with CDK objects for all that takes them, and one with two gateways."""
    app = cdk.App(outdir=str(tmp_path_factory.mktemp("assembly")), context=FLAGS)
    environment = cdk.Environment(account=ACCOUNT, region=REGION)
    shop, pair = (cdk.Stack(app, name, env=environment) for name in ("Shop", "Pair"))
    vpc = ec2.Vpc(shop, "Vpc", max_azs=2)
    orders = lambda_.Function(
        shop,
        "Orders",
        function_name="orders",
        runtime=lambda_.Runtime.PYTHON_3_13,
        handler="index.handler",
        code=lambda_.Code.from_inline("def handler(event, context): pass"),
    )
    gateway = Toolstash(
        shop,
        "Tools",
        functions=[orders, lambda_.Function.from_function_name(shop, "Billing", "billing"), "search-*"],
        bedrock_models=[
            bedrock.FoundationModel.from_foundation_model_id(
                shop, "Model", bedrock.FoundationModelIdentifier("amazon.nova-micro-v1:0")
            )
        ],
        vpc=vpc,
        allowed_networks=[vpc.vpc_cidr_block],
        alarm_email=cdk.CfnParameter(shop, "OnCall").value_as_string,
        history_days=7,
        architecture=lambda_.Architecture.ARM_64,
    )
    orders.add_environment("TOOLSTASH_URL", gateway.url)
    ec2.SecurityGroup(shop, "Database", vpc=vpc).connections.allow_from(
        gateway.connections, ec2.Port.POSTGRES
    )
    certificate = certificates.Certificate.from_certificate_arn(
        shop, "Certificate", f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/1"
    )
    domain = apigateway.DomainName(shop, "Domain", domain_name="tools.example.com", certificate=certificate)
    apigateway.ApiMapping(shop, "Mapping", api=gateway.http_api, stage=gateway.stage, domain_name=domain)
    for name in ("Tools", "Staging"):
        Toolstash(pair, name)

    folder = Path(app.synth().directory)
    return SimpleNamespace(
        app=app,
        gateway=gateway,
        shop=Template(folder / "Shop.template.json"),
        pair=Template(folder / "Pair.template.json"),
    )


@pytest.fixture
def shop(synthesized):
    return synthesized.shop


def test_it_offers_its_parts(synthesized, shop):
    gateway, resolve = synthesized.gateway, cdk.Stack.of(synthesized.gateway).resolve
    assert resolve(gateway.url) == {"Fn::GetAtt": [shop.id("ApiGatewayV2::Api"), "ApiEndpoint"]}
    parts = [
        gateway.http_api.api_id,
        gateway.table.table_name,
        gateway.alarm_topic.topic_arn,
        gateway.approval_topic.topic_arn,
    ]
    ids = [shop.id("ApiGatewayV2::Api"), shop.id("DynamoDB::Table"), *shop.ids("SNS::Topic")]
    assert resolve(parts) == [{"Ref": each} for each in ids]


def test_cfn_lint_finds_nothing_and_so_no_cycle_through_the_users_function(shop):
    # W3005: CDK adds a DependsOn that a reference already implies. W3010: its VPC names its zones.
    assert cfnlint.api.lint(shop.path.read_text(), config={"ignore_checks": ["W3005", "W3010"]}) == []


def test_cdk_nag_finds_nothing_within_the_construct(synthesized):
    violations = AwsSolutionsChecks().validate_scope(synthesized.app).violations
    paths = {resource.construct_path for each in violations for resource in each.violating_resources}
    assert [path for path in paths if path.startswith("Shop/Vpc")]
    assert [path for path in paths if path.startswith(("Shop/Tools", "Pair"))] == []


def test_every_route_and_rule_may_invoke_its_function(shop):
    assert shop.callers_without_permission() == []


@pytest.mark.parametrize("function", ["orders", "orders:live", "billing", "search-products"])
def test_tools_invoke_the_functions_that_were_given(shop, function):
    assert who_may_invoke(shop, function) == TOOL_RUNNERS


def test_tools_invoke_no_other_function(shop):
    assert who_may_invoke(shop, "payroll") == ()
    assert (
        who_may(shop, "lambda:InvokeFunction", f"{FUNCTIONS}:{shop.function('admin')['FunctionName']}") == ()
    )


def test_tools_invoke_the_model_that_was_given(shop):
    model = f"arn:aws:bedrock:{REGION}::foundation-model/amazon.nova-micro-v1:0"
    assert who_may(shop, "bedrock:InvokeModel", model) == TOOL_RUNNERS


def test_tools_run_in_the_vpcs_private_subnets_and_a_group_that_others_can_let_in(shop):
    network = shop.function("gateway")["VpcConfig"]
    assert network["SubnetIds"] == [subnet for subnet in shop.ids("EC2::Subnet") if "Private" in subnet]
    assert network["SecurityGroupIds"] == [shop.one("EC2::SecurityGroupIngress")["SourceSecurityGroupId"]]


def test_a_custom_domain_can_map_to_its_stage(shop):
    assert shop.one("ApiGatewayV2::ApiMapping")["Stage"] == shop.id("ApiGatewayV2::Stage")


def test_gateways_in_one_account_share_no_name(synthesized):
    kinds = {
        "Lambda::Function": "FunctionName",
        "Logs::LogGroup": "LogGroupName",
        "CloudWatch::Alarm": "AlarmName",
    }
    for kind, key in kinds.items():
        templates = (synthesized.shop, synthesized.pair)
        names = [json.dumps(each[key]) for template in templates for each in template.all(kind)]
        assert len(set(names)) == len(names) >= 15


@pytest.fixture
def stack():
    return cdk.Stack(cdk.App(), "Shop")


def test_an_unknown_keyword_is_an_error(stack):
    with pytest.raises(TypeError, match="historyDays"):
        Toolstash(stack, "Tools", historyDays=7)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"history_days": 0}, "history_days: .* greater than or equal to 1"),
        ({"name": "my_tools"}, "name: 'my_tools' is not a letter followed by"),
        ({"functions": "orders-*"}, "functions must be a list"),
        ({"functions": [cdk.Aws.STACK_NAME]}, "a token won't do here"),
        ({"allowed_networks": ["0.0.0.0/0"]}, "allowed_networks: .* Lambda's own runtime API"),
        ({"subnets": ["subnet-01"]}, "subnets and security groups go together"),
        ({"subnets": ec2.SubnetSelection(one_per_az=True)}, "needs the vpc"),
    ],
)
def test_a_bad_setting_is_refused_by_its_keyword(stack, keywords, message):
    with pytest.raises(InvalidSettings, match=message):
        Toolstash(stack, "Tools", **keywords)


def test_public_subnets_are_refused(stack):
    public = ec2.SubnetSelection(subnet_type=ec2.SubnetType.PUBLIC)
    with pytest.raises(InvalidSettings, match="public subnet"):
        Toolstash(stack, "Tools", vpc=ec2.Vpc(stack, "Vpc"), subnets=public)
