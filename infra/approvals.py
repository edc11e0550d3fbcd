"""The topic on which calls that await approval are announced."""

from aws_cdk import aws_sns as sns
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from toolstash.cdk.functions import Functions


class Approvals(Construct):
    def __init__(self, scope: Construct, functions: Functions, url: str, email: str) -> None:
        super().__init__(scope, "Approvals")
        self.topic = sns.Topic(self, "Topic", enforce_ssl=True)
        if email:
            self.topic.add_subscription(EmailSubscription(email))
        # Only these take top-level calls, and a nested one can't wait for approval.
        for function in (functions.gateway, functions.admin):
            self.topic.grant_publish(function)
            function.add_environment("TOOLSTASH_APPROVAL_TOPIC", self.topic.topic_arn)
            function.add_environment("TOOLSTASH_CONSOLE_URL", f"{url}/console/")
