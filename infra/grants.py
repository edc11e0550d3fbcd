"""What each function's role may do, beyond writing its own logs."""

from collections.abc import Mapping, Sequence

from aws_cdk import Aws, Tags
from aws_cdk import aws_bedrock as bedrock
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_

from toolstash.cdk.functions import Functions, function_name
from toolstash.cdk.settings import Settings
from toolstash.cdk.storage import Storage
from toolstash.cdk.waivers import waive_wildcards
from toolstash.store import layout

READ = ("BatchGetItem", "Query")
WRITE = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem")
CONFIGURATION = (layout.DEFINITIONS, layout.KEYS)
MAKES_KEYS_TAG = "toolstash:makes-admin-keys"


def grant_storage(functions: Functions, storage: Storage) -> None:
    def items(function: lambda_.Function, actions: Sequence[str], *prefixes: str) -> None:
        keys = {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [f"{prefix}*" for prefix in prefixes]}}
        _allow(function, [f"dynamodb:{action}" for action in actions], [storage.table.table_arn], keys)

    def objects(function: lambda_.Function, actions: Sequence[str], *prefixes: str) -> None:
        arns = [storage.bucket.arn_for_objects(f"{prefix}*") for prefix in prefixes]
        _allow(
            function, [f"s3:{action}" for action in actions], arns, wildcards="Objects are granted by prefix."
        )

    gateway, admin, worker = functions.tool_runners
    rotator, rollup = functions.rotator, functions.rollup

    items(gateway, READ, *CONFIGURATION, *layout.WRITTEN_BY_CALLS)
    items(gateway, WRITE, *layout.WRITTEN_BY_CALLS)
    items(worker, READ, layout.DEFINITIONS, *layout.WRITTEN_BY_CALLS)
    # Before each prefetch it looks whether the caller's key has been revoked.
    items(worker, ["BatchGetItem"], *CONFIGURATION)
    items(worker, WRITE, *layout.WRITTEN_BY_CALLS)
    items(admin, READ, *CONFIGURATION, *layout.WRITTEN_BY_CALLS, layout.RENEWALS, layout.STATISTICS)
    items(admin, WRITE, *CONFIGURATION, *layout.WRITTEN_BY_CALLS)
    items(rotator, READ, layout.DEFINITIONS, layout.SECRETS, layout.VALUES, layout.RENEWALS)
    items(rotator, ["PutItem"], layout.VALUES, layout.RENEWALS)
    items(rollup, READ, layout.DEFINITIONS, layout.HISTORY, layout.STATISTICS)
    items(rollup, ["PutItem"], layout.STATISTICS)

    # Erasing: admin asks for it, the worker sweeps, and the roll-up wakes a sweep that has stalled.
    items(admin, [*READ, "PutItem"], layout.ERASURES)
    items(worker, [*READ, "PutItem", "DeleteItem"], layout.ERASURES)
    items(rollup, READ, layout.ERASURES)
    objects(worker, ["DeleteObject"], *layout.CALL_OBJECTS)
    # A scan has no partition key to be held to, so it is held to the attributes that say whose an item is.
    owners_only = {
        "ForAllValues:StringEquals": {"dynamodb:Attributes": layout.SCANNED},
        "StringEqualsIfExists": {"dynamodb:Select": "SPECIFIC_ATTRIBUTES"},
    }
    _allow(worker, ["dynamodb:Scan"], [storage.table.table_arn], owners_only)

    for function in functions.by_job.values():
        objects(function, ["GetObject"], layout.DEFINITION_OBJECTS)
        # Without this, S3 says "access denied" of an object that is merely gone, and that raises an alarm.
        _allow(function, ["s3:ListBucket"], [storage.bucket.bucket_arn])
    objects(admin, ["PutObject", "DeleteObject"], layout.DEFINITION_OBJECTS)
    for function in functions.tool_runners:
        objects(function, ["GetObject", "PutObject"], *layout.CALL_OBJECTS)

    for function in (*functions.tool_runners, rotator):
        _allow(function, ["kms:GenerateDataKey", "kms:Decrypt"], [storage.key.key_arn])


def grant_invocations(functions: Functions, settings: Settings, given: Sequence[lambda_.IFunction]) -> None:
    """Tools run under their function's role, so these decide what a `lambda` tool can reach."""
    listed = [arn for name in settings.lambda_functions for arn in _function_arns(name)]
    listed += [arn for function in given for arn in function.resource_arns_for_grant_invoke]
    for function in (functions.gateway, functions.admin, functions.rollup):
        _allow(function, ["lambda:InvokeFunction"], [functions.worker.function_arn])

    # Whoever can invoke an admin function can make an admin key. No wildcard may open this stack's own
    # functions, nor (by the tag) the admin function of another toolstash stack.
    Tags.of(functions.admin).add(MAKES_KEYS_TAG, "true")
    own = [function_name(settings, job) for job in functions.by_job if job != "worker"]
    for function in functions.tool_runners if listed else ():
        _allow(function, ["lambda:InvokeFunction"], listed, wildcards="Listed for tools, with aliases.")
        _deny_invoking(function, [arn for name in own for arn in _function_arns(name)])
        _deny_invoking(function, ["*"], {"StringEquals": {f"aws:ResourceTag/{MAKES_KEYS_TAG}": "true"}})


def grant_models(functions: Functions, settings: Settings, given: Sequence[bedrock.IModel]) -> None:
    listed = [arn for model in settings.bedrock_models for arn in _model_arns(model)]
    listed += [model.model_arn for model in given]
    profiles = [arn for arn in listed if "inference-profile/" in arn]
    for function in functions.tool_runners:
        if listed:
            _allow(function, ["bedrock:InvokeModel"], listed, wildcards="Listed in bedrockModels.")
        if profiles:
            # A profile forwards to models in other Regions, and IAM checks that step too.
            anywhere = f"arn:{Aws.PARTITION}:bedrock:*::foundation-model/*"
            through_profile = {"ArnLike": {"bedrock:InferenceProfileArn": profiles}}
            _allow(
                function,
                ["bedrock:InvokeModel"],
                [anywhere],
                through_profile,
                "Only through a listed profile.",
            )


def grant_guardrails(functions: Functions, settings: Settings) -> None:
    here = f"arn:{Aws.PARTITION}:bedrock:{Aws.REGION}:{Aws.ACCOUNT_ID}:guardrail/"
    listed = [each if each.startswith("arn:") else here + each for each in settings.bedrock_guardrails]
    for function in functions.tool_runners if listed else ():
        _allow(function, ["bedrock:ApplyGuardrail"], listed, wildcards="Listed in bedrockGuardrails.")


def grant_mcp_servers(functions: Functions, servers: Mapping[str, lambda_.Function]) -> None:
    arns = [server.function_arn for server in servers.values()]
    for function in functions.tool_runners if arns else ():
        _allow(function, ["lambda:InvokeFunction"], arns)


def grant_vpc_access(functions: Functions, servers: Mapping[str, lambda_.Function]) -> None:
    actions = [
        "ec2:AssignPrivateIpAddresses",
        "ec2:CreateNetworkInterface",
        "ec2:DeleteNetworkInterface",
        "ec2:DescribeNetworkInterfaces",
        "ec2:DescribeSubnets",
        "ec2:UnassignPrivateIpAddresses",
    ]
    for function in (*functions.tool_runners, *servers.values()):
        _allow(function, actions, ["*"], wildcards="Lambda requires this of a function in a VPC.")
    # A server's own code may not use them. Its requests name their function, and Lambda's don't.
    for name, server in servers.items():
        from_code = {"ArnEquals": {"lambda:SourceFunctionArn": _function_arns(name)[0]}}
        server.add_to_role_policy(
            iam.PolicyStatement(
                effect=iam.Effect.DENY, actions=actions, resources=["*"], conditions=from_code
            )
        )


def _function_arns(name: str) -> list[str]:
    """An unqualified name covers the function's versions and aliases."""
    here = f"arn:{Aws.PARTITION}:lambda:{Aws.REGION}:{Aws.ACCOUNT_ID}:function:"
    arn = name if name.startswith("arn:") else here + name
    is_qualified = ":" in arn.partition(":function:")[2]
    return [arn] if is_qualified else [arn, f"{arn}:*"]


def _model_arns(model: str) -> list[str]:
    """An ID doesn't say whether it names a model or a profile; no ID names both."""
    if model.startswith("arn:"):
        return [model]
    here = f"arn:{Aws.PARTITION}:bedrock:{Aws.REGION}"
    return [f"{here}::foundation-model/{model}", f"{here}:{Aws.ACCOUNT_ID}:inference-profile/{model}"]


def _allow(
    function: lambda_.Function,
    actions: Sequence[str],
    resources: Sequence[str],
    conditions: Mapping[str, object] | None = None,
    wildcards: str = "",
) -> None:
    """`wildcards` is the reason for any `*` in the resources. Without one, cdk-nag fails the synth."""
    function.add_to_role_policy(
        iam.PolicyStatement(actions=actions, resources=resources, conditions=conditions)
    )
    if wildcards:
        assert isinstance(function.role, iam.Role)
        waive_wildcards(function.role, resources, wildcards)


def _deny_invoking(
    function: lambda_.Function, resources: Sequence[str], conditions: Mapping[str, object] | None = None
) -> None:
    function.add_to_role_policy(
        iam.PolicyStatement(
            effect=iam.Effect.DENY,
            actions=["lambda:InvokeFunction"],
            resources=resources,
            conditions=conditions,
        )
    )
