"""Queries and the tools that answer them, in the format of the Berkeley Function Calling Leaderboard."""

import json
import re

from toolstash.definitions.subschemas import rewritten

_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def load_queries(folder):
    """All queries' tools, pooled by name, and each query's text with the name of its right tool."""
    answers = {each["id"]: next(iter(each["ground_truth"][0])) for each in _lines(folder / "answers.jsonl")}
    tools, queries = {}, []
    for query in _lines(folder / "queries.jsonl"):
        for function in query["function"]:
            parameters = rewritten(function["parameters"], _as_json_schema)
            tool = {"description": function["description"], "parameters": parameters}
            tools.setdefault(_as_name(function["name"]), tool)
        text = " ".join(each["content"] for each in query["question"][0] if each["role"] == "user")
        queries.append((text, _as_name(answers[query["id"]])))
    return tools, queries


def _lines(path):
    return map(json.loads, path.read_text().splitlines())


def _as_name(name):
    return re.sub(r"\W", "-", name)[:64]


def _as_json_schema(schema):
    """Its types are Python's, and its defaults needn't fit them."""
    schema.pop("default", None)
    if (given := schema.pop("type", "any")) != "any":
        schema["type"] = _TYPES.get(given, given)
    return schema
