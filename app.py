"""The CDK app: `cdk deploy` runs this. Its settings are in docs/deploying.md."""

import sys

from aws_cdk import App, Validations
from cdk_nag import AwsSolutionsChecks

from infra.settings import InvalidSettings, Settings
from infra.stack import ToolstashStack

app = App()
try:
    ToolstashStack(app, Settings.from_context(app.node.get_all_context()))
except InvalidSettings as error:
    sys.exit(str(error))
Validations.of(app).add_plugins(AwsSolutionsChecks(app))
app.synth()
