"""A stack that holds only the gateway, with its settings in the CDK context."""

from typing import Any

from aws_cdk import Stack
from constructs import Construct

from toolstash.cdk.construct import Toolstash
from toolstash.cdk.settings import Settings


class ToolstashStack(Stack):
    """Takes its name and settings from cdk.json and `-c`. `options` are those of any stack, such as `env`."""

    def __init__(self, scope: Construct, **options: Any) -> None:
        settings = Settings.from_context(scope.node.get_all_context())
        options.setdefault("description", "toolstash: a gateway that caches agents' tool calls")
        super().__init__(scope, settings.name, **options)
        # CDK leaves the ID "Default" out of logical IDs, so the resources have those of the first release.
        self.gateway = Toolstash(self, "Default", **settings.model_dump())
