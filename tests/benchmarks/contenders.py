"""toolstash and its peers, deployed on one store, with the same tools on one backend."""

import itertools
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import boto3

from tests.benchmarks.instances import LAMBDAS, Instance
from tests.benchmarks.wire import Wire
from tests.support.environments import ROOT
from tests.support.stack import http_event
from tests.support.upstream import Upstream
from toolstash.local.aws import FAKE_KEY, REGION, create_resources, isolated_environment

AGENT = "bench"
TTL_SECONDS = 3600
# Without `site`, the layer is all that an instance can import beside the standard library.
_LAYER_PYTHON = (sys.executable, "-S")
_tables = (f"bench-{number}" for number in itertools.count())


@dataclass
class Bench:
    store_url: str
    wire: Wire
    backend: Upstream
    layer: Path
    peers_python: Path

    def tool(self, name, arguments, **settings):
        """The definition of a tool that posts its arguments and scope to the backend."""
        headers = {"Account": "${scope:account}", "Person": "${scope:person}"}
        return {
            "description": f"Runs {name} on the backend.",
            "parameters": {"type": "object", "properties": arguments},
            "http": {"method": "POST", "url": f"{self.backend.url}/{name}", "headers": headers},
            **settings,
        }

    def contenders(self, tools):
        return [Toolstash(self, tools), Powertools(self, tools), FastMcp(self, tools)]


class Contender:
    """Each takes the same events, and has a table of its own."""

    key = "unchecked"

    def __init__(self, bench, handler, settings, python=_LAYER_PYTHON):
        self._bench, self._handler, self._settings, self._python = bench, handler, settings, python

    def start(self, on_wire=False, handler=None, **settings):
        """A new instance. Where CPU is measured, it goes to the store directly."""
        environment = isolated_environment(self._bench.wire.url if on_wire else self._bench.store_url)
        environment["PYTHONPATH"] = str(self._bench.layer) if self._python == _LAYER_PYTHON else ""
        return Instance(self._python, handler or self._handler, environment | self._settings | settings)

    def call(self, tool, arguments, account="account-1", person="user-1", headers=None):
        return self.post(f"/tools/{tool}/calls", {"arguments": arguments}, account, person, headers)

    def post(self, path, body, account="account-1", person="user-1", headers=None):
        sent = {
            "Authorization": f"Bearer {self.key}",
            "Toolstash-Account": account,
            "Toolstash-Person": person,
            **(headers or {}),
        }
        return http_event("POST", f"/v1/agents/{AGENT}{path}", sent, json.dumps(body))


class Toolstash(Contender):
    name = "toolstash"

    def __init__(self, bench, tools, **definition):
        settings = create_resources(bench.store_url, next(_tables))
        settings |= {"TOOLSTASH_ALLOWED_NETWORKS": "127.0.0.0/8", "POWERTOOLS_SERVICE_NAME": "toolstash"}
        super().__init__(bench, ROOT / "functions/gateway/handler.py", settings)
        self.table = settings["TOOLSTASH_TABLE"]
        with self.start_admin() as admin:
            self.admin_key = admin.invoke({"action": "create_admin_key"}).reply["key"]
            admin.invoke(self.admin_event("PUT", "", {"tools": tools, **definition}))
            self.use_new_key(admin)

    def get(self, path):
        return http_event("GET", f"/v1/agents/{AGENT}{path}", {"Authorization": f"Bearer {self.key}"}, None)

    def start_admin(self, on_wire=False):
        return self.start(on_wire, ROOT / "functions/admin/handler.py")

    def admin_event(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.admin_key}"}
        return http_event(method, f"/admin/v1/agents/{AGENT}{path}", headers, body and json.dumps(body))

    def use_new_key(self, admin):
        self.key = admin.invoke(self.admin_event("POST", "/keys", {"account": "*", "person": "*"})).json[
            "key"
        ]

    def items(self, prefix):
        """Those of its table whose partition key starts so."""
        pages = self._dynamodb.get_paginator("scan").paginate(TableName=self.table)
        return [item for page in pages for item in page["Items"] if item["pk"]["S"].startswith(prefix)]

    def write(self, requests):
        """Put and delete items behind its back."""
        for batch in itertools.batched(requests, 25, strict=False):
            self._dynamodb.batch_write_item(RequestItems={self.table: list(batch)})

    @cached_property
    def _dynamodb(self):
        return boto3.client(
            "dynamodb",
            endpoint_url=self._bench.store_url,
            region_name=REGION,
            aws_access_key_id=FAKE_KEY,
            aws_secret_access_key=FAKE_KEY,
        )


class Powertools(Contender):
    name = "Powertools"

    def __init__(self, bench, tools):
        table = create_resources(bench.store_url, next(_tables))["TOOLSTASH_TABLE"]
        super().__init__(bench, LAMBDAS / "powertools_peer.py", _peer_settings(tools, table))


class FastMcp(Contender):
    name = "FastMCP"

    def __init__(self, bench, tools):
        # It makes its table on first use.
        settings = _peer_settings(tools, next(_tables))
        super().__init__(bench, LAMBDAS / "fastmcp_peer.py", settings, (bench.peers_python,))


def _peer_settings(tools, table):
    return {"PEER_TABLE": table, "PEER_TOOLS": json.dumps(tools)}
