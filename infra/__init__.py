"""toolstash for the AWS CDK: a construct for your own stack, and a stack that holds only that.

This folder is installed as `toolstash.cdk`. In a checkout, a link in the package points here.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolstash.cdk.construct import Toolstash
    from toolstash.cdk.settings import InvalidSettings
    from toolstash.cdk.stack import ToolstashStack
else:

    def __getattr__(name):
        """Importing the CDK starts Node, which building the layer and checking settings can do without."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if find_spec("aws_cdk") is None:
            raise ModuleNotFoundError('toolstash.cdk needs the CDK: pip install "toolstash[deploy]"')
        return getattr(import_module(f"toolstash.cdk.{_MODULES[name]}"), name)


__all__ = ["InvalidSettings", "Toolstash", "ToolstashStack"]
_MODULES = {"InvalidSettings": "settings", "Toolstash": "construct", "ToolstashStack": "stack"}
