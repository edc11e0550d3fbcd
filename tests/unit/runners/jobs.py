"""Builds the job that the pipeline would hand to a runner."""

import time
from ipaddress import ip_network

from toolstash.definitions.models import Tool
from toolstash.definitions.scope import Scope
from toolstash.definitions.templates import Expander, Reference, Templates
from toolstash.runners.job import Job

LOOPBACK = (ip_network("127.0.0.0/8"),)


def job_for(
    tool,
    arguments=None,
    *,
    optional=(),
    references=None,
    seconds=10,
    allowed=LOOPBACK,
    nested=None,
    call=None,
):
    """The tool's parameters are the arguments given and `optional`. A reference is keyed as `var:name`."""
    arguments = arguments or {}
    parameters = {"type": "object", "properties": {name: {} for name in (*arguments, *optional)}}
    tool = Tool.read({"parameters": parameters, **tool})
    values = {Reference(*name.split(":")): value for name, value in (references or {}).items()}
    return Job(
        tool=tool,
        arguments=arguments,
        scope=Scope("production", "account-1", "user-1"),
        call_id="call-1",
        expander=Expander(Templates(tool.parameter_names, ()), arguments, values),
        tool_deadline=time.time() + seconds,
        allowed_networks=allowed,
        nested_tools={name: Tool.read(each) for name, each in (nested or {}).items()},
        call_tool=call,
    )
