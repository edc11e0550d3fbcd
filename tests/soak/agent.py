"""The agent under test. Each of its tools tells the upstream who is calling, and for what."""

from typing import NamedTuple

from tests.soak.arguments import WRITING

NAME = "soak"
ENVIRONMENTS = ("production", "staging")
SIGN_IN = "staff"
TIMEOUT = 2
# Over 25 s, so the worker Lambda runs it.
LONG_TIMEOUT = 26
FIRST_EDITION = "first"
_WEEK = 7 * 24 * 3600

_ORDER = ["order:{order}"]
_USUAL_READ = {"reuse": {"ttl": 300}, "reads": _ORDER}
_BOTH = {
    name: _USUAL_READ | {"writes": _ORDER, "read_only": rule}
    for name, rule in {
        "query": {"sql": "statement", "dialect": "postgres"},
        "graphql": {"graphql": "statement"},
        "request": {"when": "statement == 'GET'"},
    }.items()
}
# A server may have to start first.
_STARTING = {"timeout": 2 * TIMEOUT}
# The order that is written most.
BUSY_ORDER = "3"
_PARCELS = f"[{{order: result.order}}, {{order: '{BUSY_ORDER}'}}]"
_AFTER_A_LIST = [
    {"tool": "get_parcel", "arguments": _PARCELS, "with": "{note: arguments.note}"},
    # It asks for a write, which must never be made.
    {"tool": "request", "arguments": f"{{order: result.order, statement: '{WRITING['request'][0]}'}}"},
]
_AFTER_A_WRITE = [
    {"tool": name, "arguments": "{order: arguments.order}"} for name in ("get_by_connection", "get_quota")
]

READS = {
    "get_order": _USUAL_READ,
    "get_stock": {"reuse": {"ttl": _WEEK, "share": "account"}, "reads": _ORDER},
    "get_price": {"reuse": {"ttl": 2}, "reads": []},
    "get_terms": {"reuse": {"ttl": _WEEK}, "reads": []},
    "search": {"reuse": {"ttl": 60}},
    "get_invoice": {"reuse": {"ttl": 60, "share": "account"}, "reads": _ORDER, "result_chars": 200_000},
    "get_manual": {"reuse": {"ttl": _WEEK, "share": "account"}, "reads": _ORDER, "result_chars": 2_000},
    "get_order_slowly": {"reuse": {"ttl": 60}, "reads": _ORDER, "timeout": LONG_TIMEOUT},
    "get_profile": _USUAL_READ,
    "get_rate": {"reuse": {"ttl": 1, "stale_if_error": 60}, "reads": _ORDER},
    # Its window outlasts a stretch of traffic, and ends in the jump that follows.
    "get_quota": _USUAL_READ | {"limit": {"runs": 6, "seconds": 3600, "per": "account"}},
    "get_checked": {"reuse": {"ttl": _WEEK, "verify": 0.7, "compare": "revision"}, "reads": _ORDER},
    # Every call has a note, and its results live long enough to be mistaken for a twin's.
    "get_sorted": {"reuse": {"ttl": _WEEK, "share": "account"}, "reads": []},
    "list_orders": _USUAL_READ | {"prefetch": _AFTER_A_LIST},
    "get_parcel": _USUAL_READ,
    "get_by_mcp": _USUAL_READ,
    "get_by_stdio": _USUAL_READ | _STARTING,
    "get_by_lambda": _USUAL_READ,
    "get_by_connection": _USUAL_READ,
    "get_in_caller": _USUAL_READ,
    # For crowds alone. Nothing overtakes it, and its lease outlasts a slow machine and the skew.
    "get_report": {"reuse": {"ttl": 300}, "reads": [], "timeout": 8},
    **_BOTH,
}
WRITES = {
    "update_order": {"writes": _ORDER},
    "update_anything": {},
    "update_order_slowly": {"writes": _ORDER, "timeout": LONG_TIMEOUT},
    "update_profile": {"writes": _ORDER, "prefetch": _AFTER_A_WRITE},
    "update_by_mcp": {"writes": _ORDER},
    "update_by_stdio": {"writes": _ORDER} | _STARTING,
    "update_by_lambda": {"writes": _ORDER},
    "update_by_connection": {"writes": _ORDER},
    "update_in_caller": {"writes": _ORDER},
    "refund": {"writes": _ORDER, "approval": True},
    **_BOTH,
}
# Each hands its arguments to these tools, and answers with what they gave.
NESTED = {
    "summarize": ["get_stock", "get_profile"],
    "update_by_code": ["update_order"],
    "ask_ai": ["get_order"],
    "update_by_ai": ["update_order"],
}
PARENTS = {
    "summarize": {"reuse": {"ttl": 60}, "timeout": 3 * TIMEOUT},
    "update_by_code": {"timeout": 2 * TIMEOUT},
    "ask_ai": {"reuse": {"ttl": 300}, "timeout": 3 * TIMEOUT},
    "update_by_ai": {"timeout": 3 * TIMEOUT},
}
_SOURCES = {
    "summarize": "return await Promise.all([tools.get_stock(args), tools.get_profile(args)]);",
    "update_by_code": "return await tools.update_order(args);",
}
TOOLS = READS | WRITES | PARENTS
EDITED = [name for name in READS if name not in ("get_in_caller", "get_report")]
LONG = [name for name, settings in READS.items() if "result_chars" in settings]
# What the narrow key may not call.
BARRED = ("get_price", "get_parcel", "search", "update_order", "update_anything")

_KEY, _TOKEN, _JWT = "${secret:api_key}", "${cache:token/access_token}", "${cache:jwt}"
_BEARERS = {
    **dict.fromkeys(("get_order", "get_terms", "get_rate", "get_manual", "get_parcel", "query"), _KEY),
    **dict.fromkeys(("update_order", "refund", "log_in", "get_by_stdio", "update_by_stdio"), _KEY),
    **dict.fromkeys(("get_profile", "update_profile"), _TOKEN),
    **dict.fromkeys(("get_by_mcp", "update_by_mcp"), _JWT),
}
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("order", "token", "mishap", "statement")}
    | {"note": {"type": "object"}},
}


class Urls(NamedTuple):
    shop: str
    model: str
    issuer: str


def definition(urls, accounts):
    tools = {name: edition_of(urls.shop, name, FIRST_EDITION) for name in READS | WRITES}
    parents = {name: _parent(urls.model, name) for name in PARENTS}
    oauth = {f"{name}_url": f"{urls.shop}/oauth/{name}" for name in ("authorize", "token", "revoke")}
    oauth |= {"client_id": NAME, "client_secret": "${secret:app_secret}"}
    return {
        "agent": NAME,
        "accounts": accounts,
        "environments": {name: {"site": name} for name in ENVIRONMENTS},
        "for_models": {"tools": "search"},
        "sign_in": {SIGN_IN: {"issuer": urls.issuer, "audience": "toolstash", "account": {"claim": "org"}}},
        "webhooks": {"shop": {"signature": "github", "secret": "app_secret", "records": ["order:{/order}"]}},
        "upstreams": {"drive": {"url": urls.shop, "oauth": oauth}},
        "secrets": {"api_key": {"per": "account"}, "refresh_token": {"per": "account"}, "app_secret": {}},
        "caches": {
            "token": {"description": "An account's access token", "ttl": 30, "credential": True},
            "jwt": {"description": "For the MCP server", "ttl": 30},
        },
        "jwts": {"mcp": {"cache": "jwt", "algorithm": "HS256", "key": "app_secret"}},
        "tools": tools | parents | {"log_in": _login_tool(urls.shop)},
    }


def edition_of(shop, name, edition):
    return {"parameters": _PARAMETERS, **_kind(shop, name, edition), "timeout": TIMEOUT, **TOOLS[name]}


def is_shared(tool):
    """Whether everyone in an account gets the same result."""
    return tool == "log_in" or READS.get(tool, {}).get("reuse", {}).get("share") == "account"


def _kind(shop, name, edition):
    label, headers = f"{name}--{edition}", _headers(name)
    match name.rpartition("_")[2]:
        case "caller":
            return {"caller": {}}
        case "lambda":
            return {"lambda": {"function": label}}
        case "mcp":
            era = "modern" if name in READS else "legacy"
            return {"mcp": {"url": f"{shop}/mcp/{era}", "tool": label, "headers": headers}}
        case "stdio":
            env = {header.upper(): value for header, value in headers.items() if header != "Call"}
            return {"mcp": {"server": "shop", "tool": label, "env": env}}
    path = f"/api/{label}/{{order}}"
    where = {"upstream": "drive", "url": path} if name.endswith("_by_connection") else {"url": shop + path}
    how = {"method": "POST"} if name in WRITES else {"styles": {"note": "json"}}
    return {"http": {**where, **how, "headers": headers}}


def _parent(model_url, name):
    if name in _SOURCES:
        kind = {"code": {"source": _SOURCES[name], "tools": NESTED[name]}}
    else:
        model = {"provider": "openai", "id": "model-1", "base_url": f"{model_url}/v1", "api_key": _KEY}
        job = {"instruction": "Call your tool, and say what it gave.", "output": {"type": "object"}}
        kind = {"ai": {**job, "tools": NESTED[name], "model": model}}
    return {"parameters": _PARAMETERS, **kind, **PARENTS[name]}


def _login_tool(shop):
    body = {"refresh_token": "${secret:refresh_token}"}
    return {
        "internal": True,
        "http": {"method": "POST", "url": f"{shop}/login", "headers": _headers("log_in"), "body": body},
        "reuse": {"cache": "token", "share": "account"},
        "saves": {"refresh_token": "/refresh_token"},
        "timeout": TIMEOUT,
    }


def _headers(name):
    headers = {"Environment": "${var:site}", "Account": "${scope:account}", "Call": "${call:id}"}
    if not is_shared(name):
        headers["Person"] = "${scope:person}"
    if name in _BEARERS:
        headers["Authorization"] = f"Bearer {_BEARERS[name]}"
    return headers
