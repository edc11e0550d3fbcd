"""toolstash for the AWS CDK: a construct for your own stack, and a stack that holds only that.

This folder is installed as `toolstash.cdk`. In a checkout, a link in the package points here.
"""

from importlib.util import find_spec

if find_spec("aws_cdk") is None:
    raise ModuleNotFoundError('toolstash.cdk needs the CDK: pip install "toolstash[deploy]"', name="aws_cdk")

from toolstash.cdk.construct import Toolstash
from toolstash.cdk.settings import InvalidSettings
from toolstash.cdk.stack import ToolstashStack

__all__ = ["InvalidSettings", "Toolstash", "ToolstashStack"]
