"""An import suggests a `read_only` that decides for each call, and sets none."""

import re

import pytest

from toolstash.definitions.checks import check
from toolstash.definitions.yamltext import YamlDocument
from toolstash.importers.mcp import offer_of_listing
from toolstash.importers.selection import Selection, select

TEXT = {"type": "string"}


def imported(name, description, properties):
    schema = {"type": "object", "properties": properties}
    listing = [{"name": name, "description": description, "inputSchema": schema}]
    return select(offer_of_listing(listing, "https://db.example/mcp", "db", {}), Selection(reuse=60))


@pytest.mark.parametrize(
    ("name", "description", "properties", "rule"),
    [
        ("execute_query", "Runs SQL on SQLite.", {"query": TEXT}, {"sql": "query", "dialect": "sqlite"}),
        ("execute_query", "Runs a query on DuckDB.", {"sql": TEXT}, {"sql": "sql", "dialect": "duckdb"}),
        ("query", "Runs a statement.", {"sql": TEXT}, {"sql": "sql"}),
        ("query-graphql", "", {"query": TEXT, "variables": TEXT}, {"graphql": "query"}),
        ("request", "", {"method": {"enum": ["GET", "POST"]}}, {"when": "method == 'GET'"}),
    ],
)
def test_the_suggested_rule_can_be_used_as_it_is_written(name, description, properties, rule):
    result = imported(name, description, properties)
    [note] = result.notes
    setting = YamlDocument(re.search("`(read_only: .*?)`", note)[1]).value

    assert (setting, result.tools[name]["read_only"]) == ({"read_only": rule}, False)
    tools = {name: result.tools[name] | setting | {"reuse": {}}}
    assert check({"agent": "a", "upstreams": result.upstreams, "tools": tools}).tools[name].does_both


@pytest.mark.parametrize(
    ("name", "description"), [("search", "Searches a NoSQL store."), ("write_query", "Runs SQL.")]
)
def test_nothing_is_suggested_where_no_rule_fits(name, description):
    assert imported(name, description, {"query": TEXT}).notes == []
