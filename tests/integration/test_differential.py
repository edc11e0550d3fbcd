"""Whatever is called, and however, toolstash changes nothing but how often a read runs."""

from pprint import pformat
from random import Random

import pytest

from tests.differential.calls import turns
from tests.differential.comparing import compare
from tests.differential.plants import PLANTS
from tests.differential.ways import Functions, HttpApi, McpServer
from tests.support.mutations import cases


@pytest.mark.parametrize("random", list(cases(1)), ids=lambda _: "seed")
@pytest.mark.parametrize("is_singly", [True, False], ids=["singly", "in turns"])
@pytest.mark.parametrize("way", [HttpApi, McpServer, Functions])
def test_calls_through_toolstash_are_as_if_made_directly(stack, way, is_singly, random):
    comparison = compare(way, stack, turns(random), is_singly)

    assert not comparison.differences, pformat(comparison.differences, width=200)
    assert comparison.runs_saved > 0


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_a_fault_that_is_put_back_is_found(stack, monkeypatch, plant):
    plant.sow(monkeypatch)
    # An import's own process would not have the fault.
    monkeypatch.setattr("toolstash.services.admin.imports.confined", lambda work, deadline: work())

    comparison = compare(plant.way, stack, turns(Random("1/0")), plant.is_singly)

    assert plant.shows_in in comparison.differences
