"""Suggests a `read_only` that decides for each call. Only its owner knows that the tool does nothing else."""

import re

from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.offers import Candidate

_TEXT_PARAMETERS = ("sql", "sql_query", "statement", "query", "document")
_DIALECTS = {"duckdb": "duckdb", "postgres": "postgres", "mysql": "mysql|mariadb", "sqlite": "sqlite"}
_ONLY_WRITES = re.compile("write|create|insert|update|delete|alter|drop|migrat|mutat", re.IGNORECASE)


def suggested_rule(candidate: Candidate) -> str | None:
    """A note for a write that seems to read in some calls."""
    if candidate.is_read or "caller" in candidate.tool or _ONLY_WRITES.search(candidate.name):
        return None
    if not (rule := _rule(candidate)):
        return None
    return f"to reuse those of its calls that only read, give it `read_only: {{{rule}}}` and `reuse`"


def _rule(candidate: Candidate) -> str | None:
    tool = candidate.tool
    properties = tool.get("parameters", {}).get("properties", {})
    parameters: JsonObject = {name: schema for name, schema in properties.items() if isinstance(schema, dict)}
    for name in _TEXT_PARAMETERS:
        if parameters.get(name, {}).get("type") != "string":
            continue
        about = [candidate.name, name, tool.get("description"), parameters[name].get("description")]
        words = str([*about, tool.get("http", {}).get("url")]).lower()
        if "graphql" in words:
            return f"graphql: {name}"
        for dialect, spellings in _DIALECTS.items():
            if re.search(spellings, words):
                return f"sql: {name}, dialect: {dialect}"
        if re.search("(?<!no)sql", words):
            return f"sql: {name}"
    for method in parameters.get("method", {}).get("enum", ()):
        if method in ("GET", "get"):
            return f"when: \"method == '{method}'\""
    return None
