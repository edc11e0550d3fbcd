"""A user's own CDK app, which passes its Lambda function to the construct."""

import platform

from aws_cdk import App, Environment, Stack
from aws_cdk import aws_lambda as lambda_

from toolstash.cdk import Toolstash

app = App()
stack = Stack(app, "Shop", env=Environment(account="123456789012", region="us-east-1"))
orders = lambda_.Function(
    stack,
    "Orders",
    function_name="shop-orders",
    runtime=lambda_.Runtime.PYTHON_3_13,
    handler="index.handler",
    code=lambda_.Code.from_inline("def handler(event, context): return {'order': event['id']}"),
)
gateway = Toolstash(
    stack,
    "Tools",
    functions=[orders],
    history_days=7,
    allowed_networks=["127.0.0.2/32"],
    architecture=lambda_.Architecture.ARM_64 if platform.machine() == "aarch64" else "x86_64",
)
orders.add_environment("TOOLSTASH_URL", gateway.url)
app.synth()
