"""Each configuration is synthesized once per test run, however many xdist workers ask for it."""

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.infra.template import Template
from tests.support.prerequisites import require

ROOT = Path(__file__).resolve().parents[2]
CDK_JSON = json.loads((ROOT / "cdk.json").read_text())
# Importing the CDK starts Node.
collect_ignore = [] if shutil.which("node") else ["test_construct.py"]
# As `-c` gives them: all text.
EVERY_SETTING = {
    "name": "acme",
    "lambdaFunctions": "orders,billing:live,a*,arn:aws:lambda:us-east-1:210987654321:function:shared",
    "bedrockModels": "amazon.nova-micro-v1:0,eu.amazon.nova-lite-v1:0,"
    "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123",
    "allowedNetworks": "10.1.0.0/16,fd00::/8",
    "subnets": "subnet-0123456789abcdef0",
    "securityGroups": "sg-0123456789abcdef0",
    "historyDays": "7",
    "prefetchWorkers": "40",
    "throttleRate": "20",
    "throttleBurst": "40",
    "bedrockGuardrails": "gr4abc,arn:aws:bedrock:eu-west-1:123456789012:guardrail-profile/eu.guardrail.v1:0",
    "approvalEmail": "approvers@example.com",
    "alarmEmail": "alarms@example.com",
}


@pytest.fixture(scope="session")
def synthesize(tmp_path_factory):
    require("node")
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def once(overrides):
        context = CDK_JSON["context"] | overrides
        assembly = shared / f"assembly-{context['name']}"
        with assembly.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not assembly.exists():
                _run_app(context, assembly.with_suffix(".new")).rename(assembly)
        return Template(assembly / f"{context['name']}.template.json")

    return once


def _run_app(context, folder):
    no_credentials = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment = no_credentials | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "CDK_CONTEXT_JSON": json.dumps(context),
        "CDK_OUTDIR": str(folder),
        "PATH": os.pathsep.join([os.environ["PATH"], str(Path(find_uv_bin()).parent)]),
        # The app runs in the tests' own environment, which must not change under them.
        "UV_NO_SYNC": "1",
    }
    done = subprocess.run(
        CDK_JSON["app"], shell=True, cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="session")
def default(synthesize):
    return synthesize({})


@pytest.fixture(scope="session")
def configured(synthesize):
    return synthesize(EVERY_SETTING)


@pytest.fixture(params=["default", "configured"])
def template(request):
    return request.getfixturevalue(request.param)
