"""The moments of an upgrade. test_deploy.py and test_deploy_upgrade.py make whole ones."""

import subprocess

import pytest

from tests.infra.projects import RELEASES
from tests.support import stack as handlers
from tests.support.environments import ROOT
from tests.support.installs import require_git_checkout


@pytest.mark.parametrize("commit", RELEASES.values(), ids=RELEASES)
def test_a_released_gateways_handler_serves_calls_from_this_layer(stack, upstream, monkeypatch, commit):
    """CloudFormation changes a function's layer some seconds before its code, and calls go on meanwhile."""
    require_git_checkout()
    released = {}
    exec(
        subprocess.check_output(["git", "show", f"{commit}:functions/gateway/handler.py"], cwd=ROOT),
        released,
    )
    monkeypatch.setattr(handlers, "gateway_handler", released["handler"])
    stack.apply(tools={"read": {"http": {"url": upstream.url}, "reuse": {"ttl": 60}}})

    assert [stack.call("read")["cache"]["status"] for _ in range(2)] == ["miss", "hit"]
