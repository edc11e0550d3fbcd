"""toolstash import python."""

import sys
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.terminal import Terminal
from toolstash.definitions.files import load_checked, read_agent_file
from toolstash.definitions.schemas import ArgumentSchema

MODULE = '''
from __future__ import annotations
import socket
from dataclasses import dataclass
from typing import Annotated, Literal
from pydantic import Field
from toolstash.client import Client

print("Loading")
shop = Client(agent="shop")

@dataclass
class Line:
    sku: str

@(lambda function: object())
@shop.function(read_only=True)
def get_order(
    id: Annotated[int, Field(description="Its number.")], view: Literal["a", "b"] = "a", note: str = None
):
    """Look up one order."""

@shop.function(name="place_order")
async def place(lines: list[Line], marker=object()) -> None: ...

@shop.function(read_only=True)
def delete_order(): ...

@shop.function
def get_peer(connection: socket.socket): ...

def helper(): ...
'''


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@pytest.fixture
def package(run):
    name = f"shop_{uuid4().hex}"
    Path(name).mkdir()
    yield name
    sys.modules.pop(f"{name}.tools", None)


@pytest.mark.parametrize("form", ["{}.tools", "{}/tools.py"])
def test_decorated_functions_become_tools_even_under_another_decorator(run, package, form):
    Path(package, "tools.py").write_text(MODULE)

    report = run(f"import python {form.format(package)} --as shop --reuse 60 --json").json

    assert (report["imported"], report["read_only"]) == (
        ["get_order", "place_order", "delete_order"],
        ["get_order"],
    )
    assert [(each["name"], "socket" in each["reason"]) for each in report["skipped"]] == [("get_peer", True)]
    load_checked(Path("agent.yaml"))
    tools = read_agent_file(Path("agent.yaml")).document["tools"]
    assert tools["get_order"] == {
        "description": "Look up one order.",
        "parameters": {
            "type": "object",
            "properties": {
                "id": {"type": "integer", "description": "Its number."},
                "view": {"type": "string", "enum": ["a", "b"], "default": "a"},
                "note": {"type": "string"},
            },
            "required": ["id"],
            "additionalProperties": False,
        },
        "caller": {},
        "read_only": True,
        "reuse": {"ttl": 60},
    }
    assert tools["place_order"]["parameters"]["$defs"]["Line"]["required"] == ["sku"]


def test_without_decorators_the_public_functions_are_taken_as_writes(run, package):
    source = "from os.path import join\ndef get(id: str): ...\ndef _own(): ...\ndef many(*ids): ..."
    Path(package, "tools.py").write_text(source)

    report = run(f"import python {package}.tools --as shop --json").json

    assert (report["imported"], report["read_only"], report["skipped"][0]["name"]) == (["get"], [], "many")
    assert "@client.function" in report["notes"][0]


def test_a_default_that_the_gateway_couldnt_fill_in_is_left_to_the_function(run, package):
    source = """
import dataclasses, math

@dataclasses.dataclass
class Filter:
    text: str = None
    least: float = -math.inf

def search(filter: Filter, most: float = math.inf, page: int = 1): ...
"""
    Path(package, "tools.py").write_text(source)

    run(f"import python {package}.tools --as shop")

    schema = ArgumentSchema(read_agent_file("agent.yaml").document["tools"]["search"]["parameters"])
    assert schema.prepared({"filter": {"text": None}}) == {"filter": {}, "page": 1}


def test_a_module_that_fails_is_reported_with_its_line_and_nothing_is_written(run, package):
    Path(package, "tools.py").write_text("\nraise KeyError('DATABASE')")

    assert "tools.py:2: KeyError" in run(f"import python {package}.tools --as shop", code=1).err
    assert "No module named" in run(f"import python {package}.absent --as shop", code=1).err
    assert not Path("agent.yaml").exists()


def test_a_functions_name_and_docstring_can_cost_it_its_reuse(run, package):
    functions = {"label": "Print a label.", "get_current_time": "The time.", "get_post_update": "Look it up."}
    source = "from toolstash.client import Client\nshop = Client(agent='shop')\n"
    for name, docstring in functions.items():
        source += f"@shop.function(read_only=True)\ndef {name}():\n    '{docstring}'\n"
    Path(package, "tools.py").write_text(source)

    printed = run(f"import python {package}.tools --as shop --reuse 60")

    tools = read_agent_file(Path("agent.yaml")).document["tools"]
    assert [(tool["read_only"], "reuse" in tool) for tool in tools.values()] == [
        (False, False),
        (True, False),
        (True, True),
    ]
    assert "change nothing:\n  get_post_update\n" in printed.out
