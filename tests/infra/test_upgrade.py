"""The moments of an upgrade. test_deploy.py makes a whole one."""

import subprocess

from tests.infra.projects import RELEASED
from tests.support import stack as handlers
from tests.support.environments import ROOT
from tests.support.installs import require_git_checkout


def test_the_released_gateways_handler_serves_calls_from_this_layer(stack, upstream, monkeypatch):
    """CloudFormation changes a function's layer some seconds before its code, and calls go on meanwhile."""
    require_git_checkout()
    released = {}
    exec(
        subprocess.check_output(["git", "show", f"{RELEASED}:functions/gateway/handler.py"], cwd=ROOT),
        released,
    )
    monkeypatch.setattr(handlers, "gateway_handler", released["handler"])
    stack.apply(tools={"read": {"http": {"url": upstream.url}, "reuse": {"ttl": 60}}})

    assert [stack.call("read")["cache"]["status"] for _ in range(2)] == ["miss", "hit"]
