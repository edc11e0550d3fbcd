"""MiniStack on loopback with IAM enforced, and the CDK command line pointed at it."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

from tests.support.environments import ROOT, environment_of, install_group
from tests.support.installs import LEAKS
from tests.support.prerequisites import require
from tests.support.upstream import Reply, Upstream
from toolstash.local.aws import REGION, isolated_environment

ENVIRONMENT = environment_of("ministack")
ACCOUNT = "123456789012"
ROOT_KEY = "test"
HOP_HEADERS = {"connection", "content-length", "date", "expect", "server", "transfer-encoding"}


def run(*command, timeout=600, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def install_tools():
    """MiniStack runs handlers on its own Python. That has none of their imports, so they need the layer."""
    require("node")
    install_group("ministack", timeout=300)
    if not (ROOT / "node_modules/.bin/cdk").exists():
        run(require("npm"), "ci", cwd=ROOT)


@dataclass
class AwsRequest:
    """A request that one of the stack's functions made."""

    job: str
    service: str
    method: str
    target: str
    operation: str
    body: bytes
    refusal: str | None

    @property
    def partition_keys(self):
        """What IAM sees as `dynamodb:LeadingKeys`."""
        body = json.loads(self.body)
        if self.operation == "Query":
            names = body.get("ExpressionAttributeNames", {})
            equalities = re.findall(r"(#?\w+) = (:\w+)", body["KeyConditionExpression"])
            values = [value for name, value in equalities if names.get(name, name) == "pk"]
            return [body["ExpressionAttributeValues"][value]["S"] for value in values]
        return list(_partition_keys_in(body))

    @property
    def scanned_attributes(self):
        """What IAM sees of a scan as `dynamodb:Attributes`."""
        body = json.loads(self.body)
        names = re.findall(r"#?\w+", body.get("ProjectionExpression", ""))
        return [body.get("ExpressionAttributeNames", {}).get(name, name) for name in names]


def _partition_keys_in(value):
    if isinstance(value, dict) and "pk" in value:
        yield value["pk"]["S"]
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _partition_keys_in(part)


class MiniStack:
    """All traffic enters at `url`, a relay that stands where AWS ends TLS and notes the functions' requests.

    The relay also serves as an HTTP proxy, because not every system resolves the API's `*.localhost` name.
    """

    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "ministack.log"
        self.requests = []
        self._clients = {}

    def __enter__(self):
        install_tools()
        with ExitStack() as stack:
            relay = stack.enter_context(Upstream())
            relay.on("", self._relay)
            self.url = relay.url
            self.environment = isolated_environment(self.url) | {
                "AWS_ACCESS_KEY_ID": ROOT_KEY,
                "AWS_SECRET_ACCESS_KEY": ROOT_KEY,
            }
            self._port = _free_port()
            process = self._start(stack.enter_context(self.log.open("w")))
            stack.callback(_stop, process)
            self._await_ready(process)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self._close()

    def client(self, service):
        if service not in self._clients:
            config = Config(proxies={}, retries={"total_max_attempts": 1}, s3={"addressing_style": "path"})
            session = boto3.Session(ROOT_KEY, ROOT_KEY, region_name=REGION)
            self._clients[service] = session.client(service, endpoint_url=self.url, config=config)
        return self._clients[service]

    def cdk(self, *arguments, folder=None, variables=(), **context):
        """Runs in `folder`, and writes the template to `assembly_of` that."""
        folder = folder or self.folder
        settings = [f"--context={name}={value}" for name, value in context.items()]
        environment = {name: value for name, value in self.environment.items() if name not in LEAKS} | {
            "CDK_DISABLE_CLI_TELEMETRY": "true",
            "CDK_DISABLE_VERSION_CHECK": "true",
            "CDK_HOME": str(self.folder / "cdk-home"),
            "CDK_S3_FORCE_PATH_STYLE": "1",
            # CDK's own template linter takes most of a synth, and tests/infra runs it already.
            "CDK_VALIDATION": "false",
            **dict(variables),
        }
        options = ["--no-notices", "--output", str(self.assembly_of(folder)), *settings]
        return run(ROOT / "node_modules/.bin/cdk", *arguments, *options, cwd=folder, env=environment)

    def assembly_of(self, folder):
        return self.folder / "assemblies" / folder.name

    def bootstrap(self):
        """Outside any app, which would be synthesized for nothing."""
        self.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}")

    def _start(self, log):
        scratch = self.folder / "tmp"
        scratch.mkdir()
        # The functions inherit this environment.
        environment = {name: value for name, value in self.environment.items() if name.startswith("AWS_")} | {
            "AUTH": "true",
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(self._port),
            "IOT_MTLS_ENABLED": "0",
            "LAMBDA_EXECUTOR": "local",
            # Each cold start unpacks the layer.
            "LAMBDA_WARM_TTL_SECONDS": "3600",
            "MINISTACK_ACCOUNT_ID": ACCOUNT,
            "SFTP_ENABLED": "0",
            "TMPDIR": str(scratch),
        }
        return subprocess.Popen(
            [ENVIRONMENT / "bin/ministack"],
            cwd=scratch,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def _await_ready(self, process):
        def is_listening():
            assert process.poll() is None, self.log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self._port)) == 0

        eventually(is_listening, seconds=60)

    def _relay(self, request):
        target = urlsplit(request.target)._replace(scheme="", netloc="").geturl()
        headers = {name: value for name, value in request.headers.items() if name.lower() not in HOP_HEADERS}
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(request.method, target, request.body, headers | {"X-Forwarded-Proto": "https"})
            response = connection.getresponse()
            body = response.read()
        self._note(request, response.status, body)
        kept = {
            name.title(): value for name, value in response.getheaders() if name.lower() not in HOP_HEADERS
        }
        return Reply(body, response.status, kept)

    def _note(self, request, status, reply):
        if caller := re.search(r"app/toolstash-(\w+)", request.headers.get("User-Agent", "")):
            service = re.search(r"/([\w-]+)/aws4_request", request.headers["Authorization"])[1]
            operation = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
            is_refused = status == 403 or (status == 400 and b"AccessDenied" in reply)
            refusal = reply.decode() if is_refused else None
            self.requests.append(
                AwsRequest(
                    caller[1], service, request.method, request.target, operation, request.body, refusal
                )
            )


def eventually(look, seconds):
    """Polls for what another process does on its own clock."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"{look.__name__} didn't hold within {seconds} s"
        time.sleep(0.25)
    return found


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _stop(process):
    """The group also holds the functions' processes."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
