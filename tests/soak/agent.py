"""The agent under test. Each of its tools tells the upstream who is calling, and for what."""

NAME = "soak"
TIMEOUT = 2
# Over 25 s, so the worker Lambda runs it.
LONG_TIMEOUT = 26
FIRST_EDITION = "first"
_WEEK = 7 * 24 * 3600

_ORDER = ["order:{order}"]
READS = {
    "get_order": {"reuse": {"ttl": 300}, "reads": _ORDER},
    "get_stock": {"reuse": {"ttl": _WEEK, "share": "account"}, "reads": _ORDER},
    "get_price": {"reuse": {"ttl": 2}, "reads": []},
    "get_terms": {"reuse": {"ttl": _WEEK}, "reads": []},
    "search": {"reuse": {"ttl": 60}},
    "get_invoice": {"reuse": {"ttl": 60, "share": "account"}, "reads": _ORDER},
    "get_order_slowly": {"reuse": {"ttl": 60}, "reads": _ORDER, "timeout": LONG_TIMEOUT},
    "get_profile": {"reuse": {"ttl": 300}, "reads": _ORDER},
    "get_rate": {"reuse": {"ttl": 1, "stale_if_error": 60}, "reads": _ORDER},
    "get_by_mcp": {"reuse": {"ttl": 300}, "reads": _ORDER},
    "get_in_caller": {"reuse": {"ttl": 300}, "reads": _ORDER},
    # For crowds alone. Nothing overtakes it, and its lease outlasts a slow machine and the skew.
    "get_report": {"reuse": {"ttl": 300}, "reads": [], "timeout": 8},
}
WRITES = {
    "update_order": {"writes": _ORDER},
    "update_anything": {},
    "update_order_slowly": {"writes": _ORDER, "timeout": LONG_TIMEOUT},
    "update_profile": {"writes": _ORDER},
    "update_by_mcp": {"writes": _ORDER},
    "update_in_caller": {"writes": _ORDER},
    "refund": {"writes": _ORDER, "approval": True},
}
CODE = {
    "summarize": {
        "code": {
            "source": "return await Promise.all([tools.get_stock(args), tools.get_profile(args)]);",
            "tools": ["get_stock", "get_profile"],
        },
        "reuse": {"ttl": 60},
        "timeout": 3 * TIMEOUT,
    },
    "update_by_code": {
        "code": {"source": "return await tools.update_order(args);", "tools": ["update_order"]},
        "timeout": 2 * TIMEOUT,
    },
}
EDITED = [name for name in READS if name not in ("get_in_caller", "get_report")]

_KEY, _TOKEN, _JWT = "${secret:api_key}", "${cache:token/access_token}", "${cache:jwt}"
_BEARERS = {
    **dict.fromkeys(("get_order", "get_terms", "get_rate", "update_order", "refund", "log_in"), _KEY),
    **dict.fromkeys(("get_profile", "update_profile"), _TOKEN),
    **dict.fromkeys(("get_by_mcp", "update_by_mcp"), _JWT),
}
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("order", "token", "mishap")},
}


def definition(shop, accounts):
    reads = {name: read_tool(shop, name, FIRST_EDITION) for name in READS}
    writes = {name: _tool(shop, "write", name, "{token}", settings) for name, settings in WRITES.items()}
    code = {name: {"parameters": _PARAMETERS, **settings} for name, settings in CODE.items()}
    return {
        "agent": NAME,
        "accounts": accounts,
        "secrets": {"api_key": {"per": "account"}, "refresh_token": {"per": "account"}, "signing_key": {}},
        "caches": {
            "token": {"description": "An account's access token", "ttl": 30, "credential": True},
            "jwt": {"description": "For the MCP server", "ttl": 30},
        },
        "jwts": {"mcp": {"cache": "jwt", "algorithm": "HS256", "key": "signing_key"}},
        "tools": reads | writes | code | {"log_in": _login_tool(shop)},
    }


def read_tool(shop, name, edition):
    return _tool(shop, "read", name, edition, READS[name])


def is_shared(tool):
    """Whether everyone in an account gets the same result."""
    return tool == "log_in" or READS.get(tool, {}).get("reuse", {}).get("share") == "account"


def _tool(shop, action, name, token, settings):
    if name.endswith("_in_caller"):
        kind = {"caller": {}}
    elif name.endswith("_by_mcp"):
        url = f"{shop}/mcp/{action}/{token if action == 'read' else '-'}"
        kind = {"mcp": {"url": url, "tool": name, "headers": _headers(name)}}
    else:
        method, url = "GET" if action == "read" else "POST", f"{shop}/{action}/{name}/{{order}}/{token}"
        kind = {"http": {"method": method, "url": url, "headers": _headers(name)}}
    return {"parameters": _PARAMETERS, **kind, "timeout": TIMEOUT, **settings}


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
    headers = {"Account": "${scope:account}", "Call": "${call:id}"}
    if not is_shared(name):
        headers["Person"] = "${scope:person}"
    if name in _BEARERS:
        headers["Authorization"] = f"Bearer {_BEARERS[name]}"
    return headers
