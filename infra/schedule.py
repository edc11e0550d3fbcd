"""The rules that run the rotator and the roll-up."""

from aws_cdk import Duration
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from infra.functions import Functions


class Schedule(Construct):
    def __init__(self, scope: Construct, functions: Functions) -> None:
        super().__init__(scope, "Schedule")
        self._run("Rotate", functions.rotator, every=Duration.minutes(1))
        self._run("RollUp", functions.rollup, every=Duration.minutes(5))

    def _run(self, name: str, function: lambda_.Function, every: Duration) -> None:
        # Each run catches up on all that is due, so a late or failed one is dropped in favour of the next.
        function.configure_async_invoke(max_event_age=every, retry_attempts=0)
        target = targets.LambdaFunction(function, max_event_age=every)
        events.Rule(self, name, schedule=events.Schedule.rate(every), targets=[target])
