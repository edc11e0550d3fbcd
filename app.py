"""The CDK app: `cdk deploy` runs this. Its settings are in docs/deploying.md."""

import sys

from aws_cdk import App, Validations
from cdk_nag import AwsSolutionsChecks

from toolstash.cdk import InvalidSettings, ToolstashStack

app = App()
try:
    ToolstashStack(app)
except InvalidSettings as error:
    sys.exit(str(error))
Validations.of(app).add_plugins(AwsSolutionsChecks(app))
app.synth()
