"""The stack deployed into MiniStack, as its operator and its agents see it."""

import json
import platform
import sys

import httpx

from tests.infra.projects import released_checkout
from tests.infra.template import Template
from tests.support.upstream import Upstream

SETTINGS = {
    "architecture": "arm64" if platform.machine() == "aarch64" else "x86_64",
    "allowedNetworks": "127.0.0.2/32",
    "lambdaFunctions": "toolstash-*",
}


class Shop(Upstream):
    """On 127.0.0.2, because the stack never lets tools reach 127.0.0.1."""

    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.2:{self.server_port}"

    def server_bind(self):
        self.socket.bind(("127.0.0.2", 0))
        self.server_port = self.socket.getsockname()[1]


class Deployment:
    """It begins as a release, until it is deployed again."""

    def __init__(self, aws, release):
        self.aws = aws
        self.deploy_checkout(released_checkout(release))
        outputs = self.outputs
        self.http = httpx.Client(base_url=outputs["Url"], proxy=aws.url, timeout=60)
        self.admin_key = self.invoke(outputs["AdminFunction"], action="create_admin_key", name="tests")["key"]

    def deploy_checkout(self, folder):
        self.aws.cdk(
            *("deploy", "--require-approval=never", "--app", f"{sys.executable} app.py"),
            folder=folder,
            variables={"PYTHONPATH": str(folder / "layers/core/python")},
            **SETTINGS,
        )
        self.template = Template(self.aws.assembly_of(folder) / "toolstash.template.json")

    def upgrade(self, project, **settings):
        project.deploy_starter("toolstash", **SETTINGS, **settings)
        self.template = Template(self.aws.assembly_of(project.folder) / "toolstash.template.json")

    @property
    def outputs(self):
        (stack,) = self.aws.client("cloudformation").describe_stacks(StackName="toolstash")["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    @property
    def variables(self):
        gateway = self.aws.client("lambda").get_function_configuration(FunctionName="toolstash-gateway")
        return gateway["Environment"]["Variables"]

    def items(self):
        pages = self.aws.client("dynamodb").get_paginator("scan")
        return list(pages.paginate(TableName=self.variables["TOOLSTASH_TABLE"]).search("Items"))

    def objects(self, prefix=""):
        bucket = self.variables["TOOLSTASH_BUCKET"]
        listing = self.aws.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)
        return {each["Key"] for each in listing.get("Contents", ())}

    def requests(self, job, service):
        """Those made since refusals were last taken."""
        return [request for request in self.aws.requests if (request.job, request.service) == (job, service)]

    def take_refusals(self):
        """What MiniStack refused, and what AWS would have: MiniStack ignores DynamoDB's conditions."""
        requests, self.aws.requests = self.aws.requests, []
        reasons = [(request, request.refusal or self._forbidden(request)) for request in requests]
        return [(request.job, request.service, reason) for request, reason in reasons if reason]

    def _forbidden(self, request):
        if request.service != "dynamodb":
            return None
        if request.operation == "Scan":
            attributes = request.scanned_attributes
            return None if self.template.allows_scan(request.job, attributes) else f"Scan of {attributes}"
        keys = request.partition_keys
        is_allowed = keys and self.template.allows_items(request.job, request.operation, *keys)
        return None if is_allowed else f"{request.operation} on {keys}"

    def invoke(self, function, **event):
        reply = self.aws.client("lambda").invoke(FunctionName=function, Payload=json.dumps(event))
        payload = json.load(reply["Payload"])
        assert "FunctionError" not in reply, payload
        return payload

    def request(self, method, path, body=None, key=None, headers=()):
        authorization = {"Authorization": f"Bearer {key or self.admin_key}"}
        return self.http.request(method, path, json=body, headers=authorization | dict(headers))

    def json(self, *request, **options):
        response = self.request(*request, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def agent(self, name, runs_in="gateway", grant=(), **definition):
        return Agent(self, name, runs_in, dict(grant), definition)


class Agent:
    """An agent whose tools run under the role of one function: the gateway, the worker or admin."""

    def __init__(self, stack, name, runs_in, grant, definition):
        self._stack, self._name, self._runs_in = stack, name, runs_in
        if runs_in == "worker":
            definition["tools"] = {tool: body | {"timeout": 60} for tool, body in definition["tools"].items()}
        self.admin("PUT", "", definition)
        self.key = self.admin("POST", "/keys", {"can": ["call", "invalidate"], **grant})["key"]

    def admin(self, method, path, body=None):
        return self._stack.json(method, f"/admin/v1/agents/{self._name}{path}", body)

    def gateway(self, method, path, body=None, headers=()):
        return self._stack.json(method, f"/v1/agents/{self._name}{path}", body, key=self.key, headers=headers)

    def set_secret(self, name, value, **scope):
        self.admin("PUT", f"/secrets/{name}", {"value": value, "environment": "production", **scope})

    def attempt(self, tool, headers=(), **arguments):
        if self._runs_in != "admin":
            return self.gateway("POST", f"/tools/{tool}/calls", {"arguments": arguments}, headers)
        tests = [{"name": "only", "arguments": arguments}]
        self.admin("PUT", f"/tools/{tool}", self.admin("GET", f"/tools/{tool}") | {"tests": tests})
        return self.admin("POST", f"/tools/{tool}/test")["items"][0]["call"]

    def call(self, tool, headers=(), **arguments):
        call = self.attempt(tool, headers, **arguments)
        assert call["status"] == "succeeded", call
        return call
