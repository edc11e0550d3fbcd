"""The functions of stdio servers, as `mcpServers` makes them of packages that are built here."""

import hashlib
import json
import zipfile

import cfnlint.api
import pytest

from tests.infra.template import FUNCTIONS, TOOL_RUNNERS, listed, who_may_invoke
from tests.support.prerequisites import require
from toolstash.stdio.config import Program

pytestmark = pytest.mark.timeout(300)

PASSWORD = "hunter2-hunter2"
WHEEL = "./notes-1.0-py3-none-any.whl"
SERVERS = {
    "notes": {
        "command": "/opt/homebrew/bin/uvx",
        "args": ["--from", WHEEL, "--refresh-package", "notes", "notes-server", "--all"],
        "env": {
            "DB_URL": f"postgresql://me:{PASSWORD}@db/notes",
            "ZONE": "north",
            "PATH": "/opt/homebrew/bin",
        },
    },
    "A name that no function could have": {"command": "npx", "args": ["-y", "./files", "/tmp"]},
    "hosted": {"type": "sse", "url": "https://mcp.example/sse"},
    "old": {"command": "docker", "disabled": True},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("node", "npm")
    folder = tmp_path_factory.mktemp("servers")
    with zipfile.ZipFile(folder / WHEEL, "w") as wheel:
        wheel.writestr("notes.py", "def main(): pass")
        about = {
            "METADATA": "Metadata-Version: 2.1\nName: notes\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nnotes-server = notes:main\n",
            "RECORD": "",
        }
        for name, text in about.items():
            wheel.writestr(f"notes-1.0.dist-info/{name}", text)
    (folder / "files").mkdir()
    (folder / "files/package.json").write_text('{"name": "@my/files", "version": "1.0.0", "bin": "main.js"}')
    (folder / "files/main.js").write_text("")
    (folder / ".npmrc").write_text(f"//registry.example/:_authToken={PASSWORD}\n")
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": SERVERS}))
    return folder


@pytest.fixture(scope="module")
def stack(synthesize, folder):
    vpc = {"subnets": "subnet-0123456789abcdef0", "securityGroups": "sg-0123456789abcdef0"}
    return synthesize({"name": "programs", "mcpServers": str(folder / "mcp.json"), **vpc})


@pytest.fixture(scope="module")
def servers(stack):
    return [function for function in stack.all("Lambda::Function") if "-mcp-" in function["FunctionName"]]


def test_each_program_has_a_function_that_only_the_tool_runners_may_invoke(stack, servers):
    assert [function["Runtime"] for function in servers] == ["python3.13", "nodejs24.x"]
    for function in servers:
        assert who_may_invoke(stack, function["FunctionName"]) == TOOL_RUNNERS
        assert function["VpcConfig"] == stack.function("gateway")["VpcConfig"]
    assert [match for match in cfnlint.api.lint_all(stack.path.read_text()) if match.rule.id[0] == "E"] == []


def test_the_tool_runners_learn_of_new_code_after_the_servers_have_it(stack, servers):
    digest = hashlib.sha256()
    for function in servers:
        digest.update(function["FunctionName"].encode() + stack.asset(function["Code"]).read_bytes())
    resources = json.loads(stack.path.read_text())["Resources"]
    by_name = {
        each.get("Properties", {}).get("FunctionName"): id
        for id, each in resources.items()
        if each["Type"] == "AWS::Lambda::Function"
    }

    for job in TOOL_RUNNERS:
        assert (
            stack.function(job)["Environment"]["Variables"]["TOOLSTASH_MCP_BUILD"] == digest.hexdigest()[:16]
        )
        waits_for = resources[by_name[f"programs-{job}"]]["DependsOn"]
        assert all(by_name[function["FunctionName"]] in waits_for for function in servers)


def test_its_code_can_only_log_and_is_told_nothing_of_the_stack(stack, servers):
    for function in servers:
        name = function["FunctionName"]
        log, allowed, denied = stack.statements(name.removeprefix("programs-"))

        assert log["Action"] == ["logs:CreateLogStream", "logs:PutLogEvents"]
        assert log["Resource"] == function["LoggingConfig"]["LogGroup"]
        # Lambda itself needs these in a VPC, and only the function's own requests have this key.
        assert all(action.startswith("ec2:") for action in listed(allowed["Action"]))
        assert (denied["Effect"], denied["Action"]) == ("Deny", allowed["Action"])
        assert denied["Condition"] == {"ArnEquals": {"lambda:SourceFunctionArn": f"{FUNCTIONS}:{name}"}}
        assert function.keys().isdisjoint({"Environment", "Layers"})


def test_no_credential_enters_the_template_or_the_code(stack, servers):
    launches = []
    for function in servers:
        with zipfile.ZipFile(stack.asset(function["Code"])) as code:
            assert not [name for name in code.namelist() if PASSWORD.encode() in code.read(name)]
            launches.append(json.loads(code.read("launch.json")))

    assert PASSWORD not in stack.path.read_text()
    assert launches[0] == {
        "command": ["run_server.py", "--all"],
        "env": {"ZONE": "north"},
        "settable": ["DB_URL", "ZONE"],
        "required": ["DB_URL"],
    }
    assert launches[1]["command"] == ["node_modules/@my/files/main.js", "/tmp"]


@pytest.mark.parametrize("command", [["uvx", "--from", WHEEL, "notes-server"], ["npx", "./files"]])
def test_the_same_package_gives_the_same_bytes(folder, tmp_path, command):
    from toolstash.cdk.mcp_packages import build_server

    for name in ("first.zip", "second.zip"):
        build_server(tmp_path / name, Program(command, None, {}), folder, "arm64")

    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()


def test_a_path_that_lambda_will_not_have_is_warned_of(folder, tmp_path):
    from toolstash.cdk.mcp_packages import build_server

    local = [f"--repository={folder}", "./new.db", "mcp.json"]
    command = ["uvx", "--from", WHEEL, "notes-server", *local, "/tmp", "files", "https://api.example/v1"]
    env = {"DATABASE": f"sqlite:///{folder}/notes.db", "ZONE": "Europe/Oslo"}

    warnings = build_server(tmp_path / "code.zip", Program(command, "files", env), folder, "arm64")

    places = [each.removeprefix("has a path of this machine in ").partition(",")[0] for each in warnings]
    assert places == ["its argument 4", "its argument 5", "its argument 6", "DATABASE", "`cwd`"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("docker run -i image", "runs `docker`, and only a package that `uvx` or `npx` names"),
        (f"npx server postgresql://me:{PASSWORD}@db", "seems to have a credential in its argument 2"),
        ("npx --call ls", "has the option --call"),
        ("uvx -q", "names no package"),
        (f"uvx --from {WHEEL} other", "has no command `other`"),
        ("uvx --from ./absent.whl other", "can't be installed from wheels"),
    ],
)
def test_what_cannot_be_deployed_is_refused_with_the_reason(folder, tmp_path, command, reason):
    from toolstash.cdk.mcp_packages import Undeployable, build_server

    with pytest.raises(Undeployable, match=reason) as refused:
        build_server(tmp_path / "code.zip", Program(command.split(), None, {}), folder, "arm64")

    assert PASSWORD not in str(refused.value)
