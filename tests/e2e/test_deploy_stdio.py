"""A `uvx` and an `npx` server that others wrote, in a real `cdk deploy` into MiniStack with IAM enforced."""

import json
import sys
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from tests.infra.deployment import SETTINGS
from tests.infra.projects import Project
from tests.support.environments import ROOT
from tests.support.mcp_servers import MEMORY, TIME
from tests.support.ministack import MiniStack
from toolstash.local.aws import REGION

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(sys.platform != "linux", reason="MiniStack runs the Linux layer on the host's Python"),
]

SERVERS = {
    "time": {"command": "uvx", "args": [TIME, "--local-timezone", "UTC"]},
    "memory": {"command": "npx", "args": ["-y", MEMORY], "env": {"MEMORY_FILE_PATH": "${FILE}"}},
}
ANY = {"type": "object"}


def tool(server, name, **settings):
    return {"parameters": ANY, "mcp": {"upstream": server, "tool": name}, **settings}


def test_both_give_a_miss_and_a_hit_and_their_roles_reach_none_of_the_data(tmp_path):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": SERVERS}))
    tools = {
        "convert": tool("time", "convert_time", reuse={}),
        "graph": tool("memory", "read_graph", reuse={}),
        "add": tool("memory", "create_entities"),
        "other": tool("other", "any"),
    }
    upstreams = {name: {"server": name, "timeout": 25} for name in (*SERVERS, "other")}
    upstreams["memory"]["env"] = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    (tmp_path / "agent.yaml").write_text(
        json.dumps({"agent": "programs", "upstreams": upstreams, "tools": tools})
    )
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    ann = {"name": "Ann", "entityType": "person", "observations": []}
    with MiniStack(tmp_path) as aws:
        aws.bootstrap()
        settings = {"architecture": SETTINGS["architecture"], "mcpServers": tmp_path / "mcp.json"}
        aws.cdk(
            "deploy", "--require-approval=never", "--app", f"{sys.executable} app.py", folder=ROOT, **settings
        )
        project = Project(aws, tmp_path, Path(sys.executable).with_name("toolstash"))
        project.toolstash("login", "--stack", "toolstash")
        project.toolstash("apply", "agent.yaml")

        def call(name, **arguments):
            return project.json("call", name, json.dumps(arguments), code=None)

        times = [call("convert", **noon) for _ in range(2)]
        graphs = [call("graph"), call("graph"), call("add", entities=[ann]), call("graph")]

        assert [each["cache"]["status"] for each in times] == ["miss", "hit"], times
        assert "T21:00:00+09:00" in json.dumps(times[1]["result"])
        assert [each["cache"]["status"] for each in graphs] == ["miss", "hit", "bypass", "miss"], graphs
        assert graphs[3]["result"]["entities"] == [ann]
        assert "The stack has no server `other`" in call("other")["error"]["message"]
        for server in SERVERS:
            assert_reaches_no_data(aws, f"toolstash-mcp-{server}")


def assert_reaches_no_data(aws, function):
    """Asks with the function's role, as its code could."""
    configuration = aws.client("lambda").get_function_configuration
    names = configuration(FunctionName="toolstash-gateway")["Environment"]["Variables"]
    role = configuration(FunctionName=function)["Role"]
    keys = aws.client("sts").assume_role(RoleArn=role, RoleSessionName="server")["Credentials"]
    session = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"], REGION)
    config = Config(proxies={}, retries={"total_max_attempts": 1}, s3={"addressing_style": "path"})
    for service, operation, parameters in [
        ("dynamodb", "scan", {"TableName": names["TOOLSTASH_TABLE"]}),
        ("s3", "list_objects_v2", {"Bucket": names["TOOLSTASH_BUCKET"]}),
        ("kms", "generate_data_key", {"KeyId": names["TOOLSTASH_KMS_KEY"], "KeySpec": "AES_256"}),
        ("lambda", "invoke", {"FunctionName": "toolstash-admin"}),
    ]:
        with pytest.raises(ClientError, match="AccessDenied"):
            getattr(session.client(service, endpoint_url=aws.url, config=config), operation)(**parameters)
