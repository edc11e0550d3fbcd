"""What the roles allow, worked out from the template's statements, conditions included."""

import pytest

from tests.infra.template import JOBS, TOOL_RUNNERS, listed, who_may, who_may_invoke
from toolstash.store import layout

WRITES = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "PartiQLInsert", "PartiQLUpdate")
BEDROCK = "arn:aws:bedrock:eu-west-1"


def writers(template, *keys):
    return tuple(job for job in JOBS if any(template.allows_items(job, write, *keys) for write in WRITES))


@pytest.mark.parametrize("prefix", [layout.DEFINITIONS, layout.KEYS])
def test_only_admin_changes_definitions_and_keys(template, prefix):
    assert writers(template, f"{prefix}x") == ("admin",)


@pytest.mark.parametrize("prefix", [layout.DEFINITIONS, layout.KEYS])
def test_a_batch_cannot_carry_a_definition_or_key_along(template, prefix):
    assert writers(template, f"{layout.HISTORY}x") == TOOL_RUNNERS
    assert writers(template, f"{layout.HISTORY}x", f"{prefix}x") == ("admin",)


@pytest.mark.parametrize("action", ["s3:PutObject", "s3:DeleteObject"])
def test_only_admin_changes_large_definitions(template, action):
    snapshot = f"{template.id('S3::Bucket')}/{layout.DEFINITION_OBJECTS}x"
    assert who_may(template, action, snapshot) == ("admin",)
    assert who_may(template, "s3:GetObject", snapshot) == JOBS


def test_whoever_reads_objects_is_told_when_one_is_gone(default):
    assert who_may(default, "s3:ListBucket", default.id("S3::Bucket")) == JOBS


def test_scheduled_functions_write_only_their_own_items(default):
    prefixes = [value for value in vars(layout).values() if isinstance(value, str) and value.endswith("#")]

    def written_by(job):
        return {prefix for prefix in prefixes if job in writers(default, f"{prefix}x")}

    assert written_by("rotator") == {layout.VALUES, layout.RENEWALS}
    assert written_by("rollup") == {layout.STATISTICS}


def test_only_functions_behind_the_api_list_keys_and_the_worker_looks_one_up(default):
    def readers(operation):
        return [job for job in JOBS if default.allows_items(job, operation, f"{layout.KEYS}x")]

    assert readers("Query") == ["gateway", "admin"]
    assert readers("BatchGetItem") == ["gateway", "admin", "worker"]


@pytest.mark.parametrize("operation", ["PartiQLSelect", "DeleteTable", "ExportTableToPointInTime"])
def test_no_role_acts_on_the_whole_table(default, operation):
    """These have no partition key, and so would pass any condition on it."""
    assert [job for job in JOBS if default.allows_items(job, operation)] == []


def test_only_the_worker_scans_and_sees_only_whose_each_item_is(default):
    def scanners(*attributes):
        return [job for job in JOBS if default.allows_scan(job, attributes)]

    assert scanners("pk", "sk", "whose") == ["worker"]
    assert scanners("pk", "sk", "hash") == []
    assert scanners() == []


def test_only_the_worker_deletes_what_calls_left_in_the_bucket(default):
    for prefix in layout.CALL_OBJECTS:
        assert who_may(default, "s3:DeleteObject", f"{default.id('S3::Bucket')}/{prefix}x") == ("worker",)


def test_only_admin_and_the_worker_write_erasures(default):
    assert writers(default, f"{layout.ERASURES}x") == ("admin", "worker")


def test_the_rollup_reads_neither_secrets_nor_results(default):
    assert who_may(default, "kms:Decrypt", default.id("KMS::Key")) == JOBS[:4]
    result = f"{default.id('S3::Bucket')}/{layout.RESULT_OBJECTS}x"
    assert who_may(default, "s3:GetObject", result) == TOOL_RUNNERS


@pytest.mark.parametrize("job", JOBS)
def test_no_action_is_granted_by_wildcard(template, job):
    actions = [action for statement in template.statements(job) for action in listed(statement["Action"])]
    assert actions
    assert [action for action in actions if "*" in action] == []


def test_by_default_tools_invoke_no_function_and_no_model(default):
    assert who_may_invoke(default, "orders") == ()
    assert who_may_invoke(default, "toolstash-admin") == ()
    assert (
        who_may(default, "bedrock:InvokeModel", f"{BEDROCK}::foundation-model/amazon.nova-micro-v1:0") == ()
    )


def test_gateway_admin_and_rollup_wake_the_worker(default, configured):
    assert who_may_invoke(default, "toolstash-worker") == ("gateway", "admin", "rollup")
    assert {"gateway", "admin", "rollup"} <= set(who_may_invoke(configured, "acme-worker"))


@pytest.mark.parametrize("function", ["orders", "orders:live", "billing:live", "anything"])
def test_tools_invoke_listed_functions(configured, function):
    assert who_may_invoke(configured, function) == TOOL_RUNNERS


def test_tools_invoke_a_listed_function_of_another_account(configured):
    arn = "arn:aws:lambda:us-east-1:210987654321:function:shared"
    assert who_may(configured, "lambda:InvokeFunction", arn) == TOOL_RUNNERS


@pytest.mark.parametrize("function", ["orders-2", "billing", "billing:test", "shared"])
def test_tools_invoke_no_other_function(configured, function):
    assert who_may_invoke(configured, function) == ()


@pytest.mark.parametrize("function", ["admin", "admin:$LATEST", "gateway", "rotator", "rollup"])
def test_a_wildcard_does_not_open_the_stacks_own_functions(configured, function):
    assert who_may_invoke(configured, f"acme-{function}") == ()


def test_a_wildcard_does_not_open_another_stacks_admin_function(default, configured):
    tags = {f"aws:ResourceTag/{tag['Key']}": tag["Value"] for tag in default.function("admin")["Tags"]}
    assert who_may_invoke(configured, "another-admin") == TOOL_RUNNERS
    assert who_may_invoke(configured, "another-admin", tags) == ()


def test_tools_invoke_listed_models_and_no_others(configured):
    def callers(model):
        return who_may(configured, "bedrock:InvokeModel", f"{BEDROCK}::foundation-model/{model}")

    assert callers("amazon.nova-micro-v1:0") == TOOL_RUNNERS
    assert callers("amazon.nova-pro-v1:0") == ()


@pytest.mark.parametrize(
    ("profile", "callers"),
    [
        ("inference-profile/eu.amazon.nova-lite-v1:0", TOOL_RUNNERS),
        ("application-inference-profile/abc123", TOOL_RUNNERS),
        ("inference-profile/eu.amazon.nova-pro-v1:0", ()),
    ],
)
@pytest.mark.parametrize("region", ["eu-north-1", ""])
def test_a_listed_profile_reaches_its_model_in_any_region(configured, profile, callers, region):
    arn = f"{BEDROCK}:123456789012:{profile}"
    model = f"arn:aws:bedrock:{region}::foundation-model/amazon.nova-lite-v1:0"
    assert who_may(configured, "bedrock:InvokeModel", arn) == callers
    assert who_may(configured, "bedrock:InvokeModel", model, {"bedrock:InferenceProfileArn": arn}) == callers


def test_tools_apply_listed_guardrails_and_no_others(default, configured):
    def appliers(template, resource):
        return who_may(template, "bedrock:ApplyGuardrail", f"{BEDROCK}:123456789012:{resource}")

    assert appliers(configured, "guardrail/gr4abc") == TOOL_RUNNERS
    assert appliers(configured, "guardrail-profile/eu.guardrail.v1:0") == TOOL_RUNNERS
    assert appliers(configured, "guardrail/other") == appliers(default, "guardrail/gr4abc") == ()


def test_only_functions_that_take_calls_announce_them(default):
    assert who_may(default, "sns:Publish", default.outputs["ApprovalTopic"]) == ("gateway", "admin")
    assert who_may(default, "sns:Publish", default.outputs["AlarmTopic"]) == ()


def test_network_interfaces_are_granted_only_with_a_vpc(default, configured):
    assert who_may(default, "ec2:CreateNetworkInterface", "*") == ()
    assert who_may(configured, "ec2:CreateNetworkInterface", "*") == TOOL_RUNNERS
