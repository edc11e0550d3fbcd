"""The real handlers, in this process, on moto: with a hand on the clock and on every store request."""

import base64
import json
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from botocore.client import BaseClient
from botocore.exceptions import EndpointConnectionError

from functions.admin.handler import handler as admin_handler
from functions.gateway.handler import handler as gateway_handler
from functions.rollup.handler import handler as rollup_handler
from functions.rotator.handler import handler as rotator_handler
from functions.worker.handler import handler as worker_handler
from toolstash.services import telemetry
from toolstash.services.runtime import current_runtime

WORKER = "toolstash-worker"
LAMBDA_REPLY_BYTES = 6_291_456


@dataclass
class Response:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class AwsRequest:
    service: str
    operation: str
    parameters: dict

    def touches(self, prefix):
        """Whether it names an item whose partition key starts so, such as `entry#`."""
        return f"'S': '{prefix}" in repr(self.parameters)


def outage():
    return EndpointConnectionError(endpoint_url="http://127.0.0.1")


def lambda_context(seconds):
    ends = time.monotonic() + seconds
    return SimpleNamespace(
        aws_request_id=str(uuid.uuid4()),
        get_remaining_time_in_millis=lambda: int((ends - time.monotonic()) * 1000),
    )


def http_event(method, target, headers, body):
    url = urlsplit(target)
    return {
        "version": "2.0",
        "rawPath": url.path,
        "rawQueryString": url.query,
        "queryStringParameters": dict(parse_qsl(url.query, keep_blank_values=True)),
        "headers": {name.lower(): value for name, value in headers.items()},
        "requestContext": {
            "requestId": uuid.uuid4().hex,
            "timeEpoch": int(time.time() * 1000),
            "stage": "$default",
            "http": {"method": method, "path": url.path},
        },
        "body": base64.b64encode(body).decode() if isinstance(body, bytes) else body,
        "isBase64Encoded": isinstance(body, bytes),
    }


def together(count, action):
    """The results of `action(number)`, run on that many threads that start as one."""
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        return action(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


class CurrentStdout:
    """The logger keeps the stream that it began with, and pytest gives each test another."""

    def write(self, text):
        sys.stdout.write(text)


class Stack:
    """Each has an agent of its own, so tests can share one table."""

    def __init__(self, monkeypatch):
        self.agent = f"agent_{uuid.uuid4().hex[:12]}"
        self.aws_requests = []
        self.worker_events = []
        # Set to False to hold events in `worker_events`, and deliver them with `run_worker`.
        self.runs_worker = True
        self._interceptors = []
        # moto answers one request at a time, so a crowd's would otherwise time out in its queue.
        self._at_once = threading.Semaphore(8)
        self._pool = ThreadPoolExecutor(64)
        self._monkeypatch = monkeypatch
        self._intercept_all()
        telemetry.logger().registered_handler.setStream(CurrentStdout())
        self.admin_key = admin_handler({"action": "create_admin_key"}, lambda_context(30))["key"]

    def close(self):
        self._pool.shutdown()
        self._interceptors.clear()
        self.admin("DELETE", "")

    def request(self, method, target, json_body=None, *, key=None, headers=None, body=None):
        """`key=""` sends none. `body` is sent as it is."""
        key = self.admin_key if key is None else key
        sent = {**({"Authorization": f"Bearer {key}"} if key else {}), **(headers or {})}
        body = body if json_body is None else json.dumps(json_body)
        handler = gateway_handler if target.startswith(("/v1/", "/.well-known/")) else admin_handler
        reply = handler(http_event(method, target, sent, body), lambda_context(30))
        assert len(json.dumps(reply)) <= LAMBDA_REPLY_BYTES
        text = base64.b64decode(reply["body"]).decode() if reply["isBase64Encoded"] else reply["body"]
        return Response(
            reply["statusCode"], {name.lower(): value for name, value in reply["headers"].items()}, text
        )

    def admin(self, method, path, json_body=None, **options):
        """A request under /admin/v1/agents/AGENT."""
        return self.request(method, f"/admin/v1/agents/{self.agent}{path}", json_body, **options)

    def gateway(self, method, path, json_body=None, *, key=None, headers=None, body=None, **scope):
        """A request under /v1/agents/AGENT. The scope and `conversation` go as headers."""
        headers = {**{f"Toolstash-{name}": value for name, value in scope.items()}, **(headers or {})}
        return self.request(
            method, f"/v1/agents/{self.agent}{path}", json_body, key=key, headers=headers, body=body
        )

    def apply(self, keep_results=False, **definition):
        response = self.admin("PUT", "?keep_results=true" if keep_results else "", definition)
        assert response.status == 200, response.text
        return response.json

    def new_key(self, **grant):
        response = self.admin("POST", "/keys", grant)
        assert response.status == 201, response.text
        return response.json["key"]

    def set_secret(self, name, value, **scope):
        response = self.admin(
            "PUT", f"/secrets/{name}", {"value": value, "environment": "production", **scope}
        )
        assert response.status == 204, response.text

    def call(self, tool, arguments=None, *, refresh=False, max_age=None, **options):
        """The call's JSON. Options are those of `gateway`."""
        body = {"arguments": arguments or {}, "refresh": refresh, "max_age": max_age}
        response = self.gateway("POST", f"/tools/{tool}/calls", body, **options)
        assert response.status in (200, 202), response.text
        return response.json

    def start(self, action, *arguments, **options):
        """Run something beside the test, and return its future."""
        return self._pool.submit(action, *arguments, **options)

    def finish_started(self):
        """Wait for all that runs beside the test, such as a worker that goes on after its call has ended."""
        self._pool.shutdown()
        self._pool = ThreadPoolExecutor(64)

    def run_worker(self, event):
        worker_handler(event, lambda_context(900))

    def rotate(self):
        rotator_handler({}, lambda_context(60))

    def roll_up(self):
        rollup_handler({}, lambda_context(240))

    def restart(self):
        """From here on, requests reach an instance that remembers nothing."""
        current_runtime.cache_clear()

    def advance(self, seconds):
        """Move the handlers' clock on. It keeps ticking."""
        before = time.time
        self._monkeypatch.setattr(time, "time", lambda: before() + seconds)

    @contextmanager
    def intercepting(self, interceptor):
        """`interceptor(request, send)` stands in for each AWS request, to hold, repeat or fail it."""
        self._interceptors.append(interceptor)
        try:
            yield
        finally:
            self._interceptors.remove(interceptor)

    def failing(self, matches=lambda request: True):
        def interceptor(request, send):
            if matches(request):
                raise outage()
            return send()

        return self.intercepting(interceptor)

    @contextmanager
    def counting(self, service="dynamodb"):
        """A list that, after the block, holds the requests made in it."""
        made, start = [], len(self.aws_requests)
        yield made
        made.extend(request for request in self.aws_requests[start:] if request.service == service)

    def raw_items(self):
        table = current_runtime().store.table
        pages = (
            current_runtime().store.clients["dynamodb"].get_paginator("scan").paginate(TableName=table.name)
        )
        return [item for page in pages for item in page["Items"]]

    def sweep(self, prefix):
        """Delete every item whose partition key starts so, as DynamoDB's TTL might."""
        table = current_runtime().store.table
        for item in self.raw_items():
            if item["pk"]["S"].startswith(prefix):
                table.connection.client.delete_item(
                    TableName=table.name, Key={"pk": item["pk"], "sk": item["sk"]}
                )

    def _intercept_all(self):
        send = BaseClient._make_api_call

        def intercepted(client, operation, parameters):
            request = AwsRequest(client.meta.service_model.service_name, operation, parameters)
            return self._intercept(request, lambda: send(client, operation, parameters))

        self._monkeypatch.setattr(BaseClient, "_make_api_call", intercepted)

    def _intercept(self, request, send_to_aws):
        parameters = request.parameters
        self.aws_requests.append(request)

        def send(interceptors):
            if interceptors:
                return interceptors[-1](request, lambda: send(interceptors[:-1]))
            if parameters.get("FunctionName") == WORKER:
                return self._wake_worker(json.loads(parameters["Payload"]))
            with self._at_once:
                return send_to_aws()

        return send(list(self._interceptors))

    def _wake_worker(self, event):
        self.worker_events.append(event)
        if self.runs_worker:
            self.start(self.run_worker, event)
        return {"StatusCode": 202}
