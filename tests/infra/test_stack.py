import json
import re
import zipfile

import cfnlint.api
import pytest

from tests.infra.template import APIS, FUNCTIONS, JOBS, Template
from toolstash.cdk import bundling
from toolstash.definitions import limits
from toolstash.definitions.model_schemas import schema_of
from toolstash.definitions.models import Reuse
from toolstash.local.aws import TABLE_DEFINITION
from toolstash.local.functions import TIMEOUTS


def beside(template, name):
    return json.loads((template.path.parent / name).read_text())


def test_cdk_nag_finds_nothing(template):
    assert beside(template, "validation-report.json")["pluginReports"] == []


def test_cfn_lint_finds_nothing(template):
    # W3005: CDK adds a DependsOn that a reference already implies.
    findings = cfnlint.api.lint(template.path.read_text(), config={"ignore_checks": ["W3005"]})
    assert findings == []


def test_synth_looks_nothing_up_in_an_account(template):
    assert "missing" not in beside(template, "manifest.json")


def test_the_table_is_the_one_that_the_local_server_makes(default):
    table = default.one("DynamoDB::Table")
    backups = {"PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": True}}
    assert table == TABLE_DEFINITION | backups


@pytest.mark.parametrize("kind", ["DynamoDB::Table", "S3::Bucket", "KMS::Key"])
def test_data_outlives_the_stack(default, kind):
    resource = default.resources[default.id(kind)]
    assert (resource["DeletionPolicy"], resource["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")


def test_data_and_the_url_keep_their_logical_ids_whatever_the_settings(template):
    """Under a new ID, an upgrade would give the stack an empty table, bucket or key, or another URL."""
    ids = [template.id(kind) for kind in ("DynamoDB::Table", "S3::Bucket", "KMS::Key", "ApiGatewayV2::Api")]
    assert ids == ["StorageTableB43FDCE7", "StorageBucket5CB7C8EA", "StorageKeyBAA9457B", "ApiHttp17514DA7"]


def test_what_has_a_name_of_its_own_keeps_its_logical_id(template):
    """CloudFormation creates before it deletes, so under a new ID each would collide with its old self."""
    assert {
        "ApiAccessLogs50B185DB",
        "ApiHttpANYv1proxy018B018E",
        "ApiHttpDefaultRoute41824AB3",
        "ApiStageB35FBB6B",
        "FunctionsAdminFunctionA734609A",
        "FunctionsAdminLogs14810521",
        "FunctionsGatewayFunctionE4017F3B",
        "FunctionsGatewayLogsC855FE67",
        "FunctionsRollupFunctionAC418EEB",
        "FunctionsRollupLogsB7F4DA45",
        "FunctionsRotatorFunction11BB1610",
        "FunctionsRotatorLogs9CF0FA14",
        "FunctionsWorkerFunction8DB5FC73",
        "FunctionsWorkerLogs32C5C548",
        "MonitoringApi5xx3DBB7B99",
    } <= template.resources.keys()


def test_the_key_rotates(default):
    assert default.one("KMS::Key")["EnableKeyRotation"] is True


def test_the_bucket_is_private_and_refuses_plain_http(default):
    assert list(default.one("S3::Bucket")["PublicAccessBlockConfiguration"].values()) == [True] * 4
    (statement,) = default.one("S3::BucketPolicy")["PolicyDocument"]["Statement"]
    assert statement["Effect"] == "Deny"
    assert statement["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}


def test_objects_outlast_their_items_and_definitions_never_expire(default, configured):
    def days(template):
        rules = template.one("S3::Bucket")["LifecycleConfiguration"]["Rules"]
        return {rule["Prefix"]: rule["ExpirationInDays"] for rule in rules}

    assert days(default) == {"results/": 8, "history/": 31}
    assert days(configured) == {"results/": 8, "history/": 8}
    longest_stale = schema_of(Reuse)["properties"]["stale_if_error"]["anyOf"][0]["maximum"]
    assert days(default)["results/"] * limits.DAY >= limits.TTL_SECONDS + longest_stale


@pytest.mark.parametrize("job", JOBS)
def test_functions_run_on_arm64_with_the_layer(default, job):
    function = default.function(job)
    assert (function["Runtime"], function["Architectures"]) == ("python3.13", ["arm64"])
    assert function["Layers"] == [default.id("Lambda::LayerVersion")]


def test_the_timeouts_are_those_that_the_local_server_enforces(default):
    assert {job: default.function(job)["Timeout"] for job in JOBS} == TIMEOUTS


def test_functions_outlast_the_longest_call_and_scheduled_ones_do_not_overlap(default):
    timeouts = {job: default.function(job)["Timeout"] for job in JOBS}
    assert (timeouts["gateway"], timeouts["admin"], timeouts["worker"]) == (30, 30, 900)
    assert timeouts["rotator"] < 60
    assert timeouts["rollup"] < 60


@pytest.mark.parametrize("job", JOBS)
def test_settings_reach_every_function(configured, job):
    expected = {
        "TOOLSTASH_TABLE": configured.id("DynamoDB::Table"),
        "TOOLSTASH_BUCKET": configured.id("S3::Bucket"),
        "TOOLSTASH_KMS_KEY": configured.id("KMS::Key"),
        "TOOLSTASH_WORKER": configured.function("worker")["FunctionName"],
        "TOOLSTASH_HISTORY_DAYS": "7",
        "TOOLSTASH_PREFETCH_WORKERS": "40",
        "TOOLSTASH_ALLOWED_NETWORKS": "10.1.0.0/16,fd00::/8",
        "POWERTOOLS_SERVICE_NAME": "acme",
    }
    assert expected.items() <= configured.function(job)["Environment"]["Variables"].items()


def test_only_functions_that_run_tools_join_the_vpc(default, configured):
    assert [job for job in JOBS if "VpcConfig" in configured.function(job)] == ["gateway", "admin", "worker"]
    assert [job for job in JOBS if "VpcConfig" in default.function(job)] == []


def test_lambda_may_read_code_that_only_its_owner_could(tmp_path, monkeypatch):
    """As after an install under `umask 077`. Emulators run as the owner."""
    (tmp_path / "handler.py").touch(mode=0o600)
    monkeypatch.setattr(bundling, "handler_path", lambda job: tmp_path / "handler.py")

    bundling.build_function(tmp_path / "code.zip", "admin", "console")

    with zipfile.ZipFile(tmp_path / "code.zip") as code:
        assert {entry.external_attr >> 16 for entry in code.infolist()} == {0o100644}


def test_only_the_admin_function_carries_the_console(default):
    def files(job):
        with zipfile.ZipFile(default.asset(default.function(job)["Code"])) as code:
            return set(code.namelist())

    console = default.function("admin")["Environment"]["Variables"]["TOOLSTASH_CONSOLE_DIR"]
    assert {"handler.py", f"{console}/index.html"} <= files("admin")
    assert [files(job) for job in JOBS if job != "admin"] == [{"handler.py"}] * 4


def test_lambda_delivers_no_event_that_is_too_old_to_matter(default):
    delivery = {
        config["FunctionName"]: (config["MaximumEventAgeInSeconds"], config["MaximumRetryAttempts"])
        for config in default.all("Lambda::EventInvokeConfig")
    }
    assert delivery == {
        "toolstash-worker": (90, 1),
        "toolstash-rotator": (60, 0),
        "toolstash-rollup": (60, 0),
    }


def test_rules_run_the_rotator_and_the_rollup(default):
    assert {
        rule["Targets"][0]["Arn"]: rule["ScheduleExpression"] for rule in default.all("Events::Rule")
    } == {
        f"{FUNCTIONS}:toolstash-rotator": "rate(1 minute)",
        f"{FUNCTIONS}:toolstash-rollup": "rate(1 minute)",
    }


def test_agents_routes_go_to_the_gateway_and_the_rest_to_admin(default):
    assert default.routes() == {
        "ANY /v1/{proxy+}": f"{FUNCTIONS}:toolstash-gateway",
        "GET /.well-known/{proxy+}": f"{FUNCTIONS}:toolstash-gateway",
        "$default": f"{FUNCTIONS}:toolstash-admin",
    }


def test_every_route_may_invoke_its_function(template):
    assert template.callers_without_permission() == []


def test_only_the_stacks_own_api_and_rules_may_invoke_its_functions(default):
    api = f"{APIS}:{default.id('ApiGatewayV2::Api')}/"
    for permission in default.all("Lambda::Permission"):
        source = permission["SourceArn"]
        assert source.startswith(api) or source in default.ids("Events::Rule")


def test_a_permission_for_every_stage_method_and_path_misses_the_default_route(default):
    """The first release had this one, and emulators don't check it."""
    released = Template(default.path)
    for permission in released.all("Lambda::Permission"):
        permission["SourceArn"] = re.sub("/.*", "/*/*/*", permission["SourceArn"])
    assert released.callers_without_permission() == [
        f"{APIS}:{default.id('ApiGatewayV2::Api')}/$default/$default"
    ]


def test_the_stage_is_throttled_and_logged(configured):
    stage = configured.one("ApiGatewayV2::Stage")
    assert stage["StageName"] == "$default"
    assert stage["DefaultRouteSettings"] == {"ThrottlingRateLimit": 20, "ThrottlingBurstLimit": 40}
    destination = stage["AccessLogSettings"]["DestinationArn"]
    assert destination == "arn:aws:logs:eu-west-1:123456789012:log-group:ApiAccessLogs50B185DB"
    logged = json.loads(stage["AccessLogSettings"]["Format"])
    assert (logged["request_id"], logged["error"]) == (
        "$context.requestId",
        "$context.integrationErrorMessage",
    )


def test_every_log_expires(default):
    assert [group["RetentionInDays"] for group in default.all("Logs::LogGroup")] == [30] * 6
    assert len({default.function(job)["LoggingConfig"]["LogGroup"] for job in JOBS}) == 5


def test_every_kind_of_fault_notifies_the_topic(configured):
    alarms = configured.all("CloudWatch::Alarm")
    watched = {(alarm["MetricName"], alarm["Dimensions"][0]["Value"]) for alarm in alarms}
    ours = (
        "StoreErrors",
        "StoreRefusals",
        "InternalErrors",
        "RotationFailures",
        "SecretSaveFailures",
        "WrongHits",
    )
    assert watched == {
        ("5xx", configured.id("ApiGatewayV2::Api")),
        ("Invocations", "acme-rotator"),
        ("Invocations", "acme-rollup"),
        *((metric, f"acme-{job}") for metric in ("Errors", "Throttles") for job in JOBS),
        *((metric, "acme") for metric in ours),
    }
    assert all(alarm["AlarmActions"] == [configured.outputs["AlarmTopic"]] for alarm in alarms)


def alarms_raised(template, minutes):
    """The metrics whose alarm would fire, had each an event in these of the last minutes."""

    def fires(alarm):
        periods = {minute * 60 // alarm["Period"] for minute in minutes} & set(
            range(alarm["EvaluationPeriods"])
        )
        return len(periods) >= alarm["DatapointsToAlarm"]

    counting = [alarm for alarm in template.all("CloudWatch::Alarm") if alarm["MetricName"] != "Invocations"]
    assert {alarm["Threshold"] for alarm in counting} == {1}
    return {alarm["MetricName"] for alarm in counting if fires(alarm)}


def test_a_moments_trouble_raises_no_alarm_unless_it_is_permanent(default):
    assert alarms_raised(default, [0, 1]) == {
        "StoreRefusals",
        "InternalErrors",
        "SecretSaveFailures",
        "WrongHits",
    }


@pytest.mark.parametrize("minutes", [[0, 1, 2], [0, 6, 12]], ids=["busy", "quiet"])
def test_trouble_that_lasts_raises_its_alarm(default, minutes):
    assert {"5xx", "Errors", "Throttles", "StoreErrors", "RotationFailures"} < alarms_raised(default, minutes)


def test_silence_raises_only_the_schedules_alarms(default):
    assert {
        alarm["AlarmName"]: (alarm["MetricName"], alarm["ComparisonOperator"])
        for alarm in default.all("CloudWatch::Alarm")
        if alarm["TreatMissingData"] == "breaching"
    } == {f"toolstash-{job}NotRunning": ("Invocations", "LessThanThreshold") for job in ("Rotator", "Rollup")}


def test_the_topic_lets_alarms_publish(default):
    topics = [default.outputs["AlarmTopic"]]
    [policy] = [each for each in default.all("SNS::TopicPolicy") if each["Topics"] == topics]
    statements = policy["PolicyDocument"]["Statement"]
    allowed = [(item["Principal"], item["Action"]) for item in statements if item["Effect"] == "Allow"]
    assert allowed == [({"Service": "cloudwatch.amazonaws.com"}, "sns:Publish")]


def test_the_addresses_are_optional(default, configured):
    assert default.all("SNS::Subscription") == []
    assert {each["TopicArn"]: each["Endpoint"] for each in configured.all("SNS::Subscription")} == {
        configured.outputs["AlarmTopic"]: "alarms@example.com",
        configured.outputs["ApprovalTopic"]: "approvers@example.com",
    }


def test_the_outputs_are_what_login_reads(configured):
    assert configured.outputs["AdminFunction"] == "acme-admin"
    assert configured.outputs["Url"] == configured.id("ApiGatewayV2::Api")
