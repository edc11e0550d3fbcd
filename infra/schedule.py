"""The rules that run the rotator and the roll-up."""

from aws_cdk import Duration
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from toolstash.cdk.functions import Functions

EVERY = Duration.minutes(1)


class Schedule(Construct):
    def __init__(self, scope: Construct, functions: Functions) -> None:
        super().__init__(scope, "Schedule")
        self._run("Rotate", functions.rotator)
        self._run("RollUp", functions.rollup)

    def _run(self, name: str, function: lambda_.Function) -> None:
        # Each run catches up on all that is due, so a late or failed one is dropped in favour of the next.
        function.configure_async_invoke(max_event_age=EVERY, retry_attempts=0)
        target = targets.LambdaFunction(function, max_event_age=EVERY)
        events.Rule(self, name, schedule=events.Schedule.rate(EVERY), targets=[target])
