"""Alarms, and the topic that they notify."""

from aws_cdk import Aws, Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from infra.api import Api
from infra.functions import Functions
from infra.settings import Settings

PERIOD = Duration.minutes(5)
SERVER_FAULTS = {
    "StoreErrors": "DynamoDB, S3 or KMS requests failed. Calls may be refused, or results not stored.",
    "InternalErrors": "toolstash met an error that it didn't expect. The function's log has the traceback.",
    "RotationFailures": "A JWT could not be renewed. The console's JWTs page shows which, and why.",
    "SecretSaveFailures": "A rotated refresh token could not be saved. Its secret may have to be set again.",
}


class Monitoring(Construct):
    def __init__(self, scope: Construct, settings: Settings, functions: Functions, api: Api) -> None:
        super().__init__(scope, "Monitoring")
        self._prefix = settings.name
        self.topic = self._topic(settings.alarm_email)

        self._on_any("Api5xx", api.http.metric_server_error(), "The API answered with a 5xx status.")
        for job, function in functions.by_job.items():
            self._on_any(f"{job.title()}Errors", function.metric_errors(), f"The {job} crashed or timed out.")
            self._on_any(
                f"{job.title()}Throttles",
                function.metric_throttles(),
                f"Lambda refused to run the {job}. Check the account's concurrency quota.",
            )
        for name, meaning in SERVER_FAULTS.items():
            service = {"service": settings.name}
            metric = cloudwatch.Metric(namespace="toolstash", metric_name=name, dimensions_map=service)
            self._on_any(name, metric, meaning)
        self._alarm(
            "RotatorNotRunning",
            functions.rotator.metric_invocations(),
            "The rotator has not run for five minutes. Until it does, calls sign their own JWTs.",
            cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            cloudwatch.TreatMissingData.BREACHING,
        )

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

    def _on_any(self, name: str, metric: cloudwatch.Metric, meaning: str) -> None:
        at_least = cloudwatch.ComparisonOperator.GREATER_THAN_OR_EQUAL_TO_THRESHOLD
        self._alarm(name, metric, meaning, at_least, cloudwatch.TreatMissingData.NOT_BREACHING)

    def _alarm(
        self,
        name: str,
        metric: cloudwatch.Metric,
        meaning: str,
        compared_to_one: cloudwatch.ComparisonOperator,
        without_data: cloudwatch.TreatMissingData,
    ) -> None:
        alarm = cloudwatch.Alarm(
            self,
            name,
            alarm_name=f"{self._prefix}-{name}",
            alarm_description=meaning,
            metric=metric.with_(statistic="Sum", period=PERIOD),
            comparison_operator=compared_to_one,
            threshold=1,
            evaluation_periods=1,
            treat_missing_data=without_data,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
