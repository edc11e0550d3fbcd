"""A user's own Lambda handlers, run by the local server."""

import json

import pytest

from tests.support.local import alive, eventually, serving
from toolstash.client import Client
from toolstash.local.errors import LocalError
from toolstash.testing import local_gateway

HANDLER = """
import os
from decimal import Decimal

def handler(event, context):
    print("Handling")
    if event.get("exit"):
        os._exit(1)
    return {
        "price": {"A1": Decimal("1.5")}[event["id"]],
        "person": context.client_context.custom["person"],
        "function": context.function_name,
        "key": os.environ["AWS_ACCESS_KEY_ID"],
        "pid": os.getpid(),
    }
"""
ARN = "arn:aws:lambda:us-east-1:123456789012:function:orders:live"
AGENT = {
    "agent": "shop",
    "tools": {
        name: {"parameters": {"type": "object"}, "lambda": {"function": function}, "reuse": {}}
        for name, function in {"get": "orders", "by_arn": ARN, "absent": "other"}.items()
    },
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "orders.py").write_text(HANDLER)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_handler_gets_its_client_context_and_outlives_its_own_failures(folder):
    with local_gateway(AGENT, lambdas={"orders": "orders:handler"}) as gateway:
        shop = gateway.client(person="user-1")
        first = shop.call("get", {"id": "A1"}).result
        assert first | {"pid": 0} == {
            "price": 1.5,
            "person": "user-1",
            "function": "orders",
            "key": "testing",
            "pid": 0,
        }
        assert shop.call("get", {"id": "A1"}).hit
        assert shop.call("get", {"id": "B2"}).error.message == "The function failed: 'B2'"
        assert shop.call("by_arn", {"id": "A1"}).result == first
        assert shop.call("get", {"exit": True}).error.code == "function_error"
        last = shop.call("get", {"id": "A1"}, refresh=True).result
        assert "--lambda" in shop.call("absent").error.body

    assert last["pid"] != first["pid"]
    assert eventually(lambda: not alive([last["pid"]]))


@pytest.mark.parametrize(
    ("handler", "why"), [("orders:handle", "AttributeError"), ("orders.py", "module:handler")]
)
def test_a_handler_that_cannot_be_loaded_stops_the_start(folder, handler, why):
    with pytest.raises(LocalError, match=why), local_gateway(lambdas={"orders": handler}):
        pass


def test_the_command_keeps_a_handlers_output_off_its_json(folder):
    (folder / "agent.yaml").write_text(json.dumps(AGENT))

    with serving(folder, "dev", "agent.yaml", "--json", "--lambda", "orders=orders:handler") as dev:
        with Client(dev.url, dev.key, agent="shop") as shop:
            assert shop.call("get", {"id": "A1"}).result["price"] == 1.5

        assert ("Handling" in dev.stderr(), "Handling" in dev.stdout()) == (True, False)
