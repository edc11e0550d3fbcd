"""`local_gateway`, as users' own tests would use it."""

import os
import subprocess
import sys

import boto3
import pytest
from moto import mock_aws

from tests.support.local import alive, descendants
from toolstash.client import ToolstashError
from toolstash.definitions.files import AgentFileError
from toolstash.local.aws import fake_aws_environment
from toolstash.testing import local_gateway


@pytest.fixture(scope="module")
def gateway():
    with local_gateway() as gateway:
        yield gateway


def definition(url, **tool):
    look = {"http": {"url": url, "headers": {"X-Key": "${secret:key}"}}, "reuse": {}, **tool}
    return {"agent": "shop", "secrets": {"key": {}}, "tools": {"look": look}}


def test_it_leaves_the_environment_and_no_process_behind(upstream):
    environment, processes = dict(os.environ), set(descendants(os.getpid()))

    with local_gateway(definition(upstream.url), secrets={"key": "open-sesame"}) as gateway:
        started = set(descendants(os.getpid())) - processes
        assert gateway.client().call("look").ok
        assert os.environ == environment

    assert upstream.requests[0].headers["X-Key"] == "open-sesame"
    assert started
    assert not alive(started)


def test_it_shares_nothing_with_another_gateway_or_the_callers_moto(gateway, upstream, monkeypatch):
    gateway.apply({"agent": "first"})
    for name, value in fake_aws_environment("").items():
        monkeypatch.setenv(name, value)

    with mock_aws(), local_gateway({"agent": "second"}) as other:
        assert [agent["name"] for agent in other.admin.request("GET", "/agents").json()["items"]] == [
            "second"
        ]
        assert boto3.Session().client("dynamodb").list_tables()["TableNames"] == []

    assert gateway.admin.request("GET", "/agents/first").json()["agent"] == "first"


def test_it_works_from_a_script_with_no_main_guard():
    script = """
import socket
from toolstash.testing import local_gateway
socket.setdefaulttimeout(60)
with local_gateway({"agent": "a", "tools": {"sum": {"code": {"source": "return 1 + 1"}}}}) as gateway:
    print(gateway.client().call("sum").result)"""

    assert subprocess.check_output([sys.executable, "-W", "error", "-"], input=script, text=True) == "2\n"


def test_its_client_sees_what_an_agent_sees(gateway, upstream):
    gateway.apply(definition(upstream.url, internal=True))

    with pytest.raises(ToolstashError) as raised:
        gateway.client().call("look")

    assert raised.value.status == 404


def test_a_secret_that_is_not_declared_is_a_mistake(gateway, upstream):
    with pytest.raises(ValueError, match="no secret named kee"):
        gateway.apply(definition(upstream.url), secrets={"kee": "sesame"})


def test_an_error_that_only_the_server_finds_still_has_its_line(gateway, tmp_path):
    file = tmp_path / "agent.yaml"
    file.write_text("agent: broken\ntools:\n  t:\n    code:\n      source: return (\n")

    with pytest.raises(AgentFileError, match=r"agent\.yaml:5: tools\.t\.code\.source"):
        gateway.apply(file)
