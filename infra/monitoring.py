"""Alarms, and the topic that they notify."""

from dataclasses import dataclass

from aws_cdk import Aws, Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from toolstash.cdk.api import Api
from toolstash.cdk.functions import Functions
from toolstash.cdk.settings import Settings


@dataclass(frozen=True)
class Trigger:
    """An alarm fires when `breaching` of the last `periods` have an event or, with `on_silence`, none."""

    breaching: int
    periods: int
    minutes: int = 1
    on_silence: bool = False


AT_ONCE = Trigger(1, 1, minutes=5)
# A moment's trouble can touch two minutes, but not three.
IF_IT_LASTS = Trigger(3, 15)
ON_SILENCE = Trigger(1, 1, minutes=5, on_silence=True)

SERVER_FAULTS = {
    "StoreErrors": (
        IF_IT_LASTS,
        "DynamoDB, S3 or KMS requests keep failing. Calls may be refused, or results not stored.",
    ),
    "StoreRefusals": (
        AT_ONCE,
        "AWS refused a request for good, as for a missing grant. The function's log has AWS's message.",
    ),
    "InternalErrors": (
        AT_ONCE,
        "toolstash met an error that it didn't expect. The function's log has the traceback.",
    ),
    "RotationFailures": (
        IF_IT_LASTS,
        "A JWT could not be renewed. The console's JWTs page shows which, and why.",
    ),
    "SecretSaveFailures": (
        AT_ONCE,
        "A rotated refresh token could not be saved. Its secret may have to be set again.",
    ),
    "WrongHits": (
        AT_ONCE,
        "A stored result was checked against a new run, and differed. The call's history shows where.",
    ),
}
WHILE_NOT_RUNNING = {
    "rotator": "calls sign their own JWTs",
    "rollup": "statistics fall behind, and erasures get no second sweep",
}


class Monitoring(Construct):
    def __init__(self, scope: Construct, settings: Settings, functions: Functions, api: Api) -> None:
        super().__init__(scope, "Monitoring")
        self._prefix = settings.name
        self.topic = self._topic(settings.alarm_email)

        self._alarm("Api5xx", api.http.metric_server_error(), IF_IT_LASTS, "The API keeps answering 5xx.")
        for job, function in functions.by_job.items():
            crashes = f"The {job} keeps crashing or timing out."
            throttles = f"Lambda keeps refusing to run the {job}. Check the account's concurrency quota."
            self._alarm(f"{job.title()}Errors", function.metric_errors(), IF_IT_LASTS, crashes)
            self._alarm(f"{job.title()}Throttles", function.metric_throttles(), IF_IT_LASTS, throttles)
        for name, (trigger, meaning) in SERVER_FAULTS.items():
            service = {"service": settings.name}
            metric = cloudwatch.Metric(namespace="toolstash", metric_name=name, dimensions_map=service)
            self._alarm(name, metric, trigger, meaning)
        for job, meanwhile in WHILE_NOT_RUNNING.items():
            meaning = f"The {job} has not run for five minutes. Until it does, {meanwhile}."
            runs = functions.by_job[job].metric_invocations()
            self._alarm(f"{job.title()}NotRunning", runs, ON_SILENCE, meaning)

    def _topic(self, email: str) -> sns.Topic:
        topic = sns.Topic(self, "Alarms", enforce_ssl=True)
        # Enforcing TLS replaces the default policy, which is what would have let alarms publish.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )
        if email:
            topic.add_subscription(EmailSubscription(email))
        return topic

    def _alarm(self, name: str, metric: cloudwatch.Metric, trigger: Trigger, meaning: str) -> None:
        compare, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        alarm = cloudwatch.Alarm(
            self,
            name,
            alarm_name=f"{self._prefix}-{name}",
            alarm_description=meaning,
            metric=metric.with_(statistic="Sum", period=Duration.minutes(trigger.minutes)),
            threshold=1,
            comparison_operator=(
                compare.LESS_THAN_THRESHOLD
                if trigger.on_silence
                else compare.GREATER_THAN_OR_EQUAL_TO_THRESHOLD
            ),
            datapoints_to_alarm=trigger.breaching,
            evaluation_periods=trigger.periods,
            treat_missing_data=missing.BREACHING if trigger.on_silence else missing.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
