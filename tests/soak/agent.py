"""The agent under test. Each of its HTTP tools tells the upstream who is calling, and for what."""

NAME = "soak"
TIMEOUT = 2
# Over 25 s, so the worker Lambda runs it.
LONG_TIMEOUT = 26
FIRST_EDITION = "first"

_ORDER = ["order:{order}"]
READS = {
    "get_order": {"reuse": {"ttl": 60}, "reads": _ORDER},
    "get_stock": {"reuse": {"ttl": 20, "share": "account"}, "reads": _ORDER},
    "get_price": {"reuse": {"ttl": 2}, "reads": []},
    "search": {"reuse": {"ttl": 60}},
    "get_invoice": {"reuse": {"ttl": 60, "share": "account"}, "reads": _ORDER},
    "get_order_slowly": {"reuse": {"ttl": 60}, "reads": _ORDER, "timeout": LONG_TIMEOUT},
}
WRITES = {
    "update_order": {"writes": _ORDER},
    "update_anything": {},
    "update_order_slowly": {"writes": _ORDER, "timeout": LONG_TIMEOUT},
}
CODE = {
    "summarize": {
        "code": {
            "source": "return await Promise.all([tools.get_order(args), tools.get_stock(args)]);",
            "tools": ["get_order", "get_stock"],
        },
        "reuse": {"ttl": 5},
        "timeout": 2 * TIMEOUT,
    },
    "update_by_code": {
        "code": {"source": "return await tools.update_order(args);", "tools": ["update_order"]},
        "timeout": 2 * TIMEOUT,
    },
}
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("order", "token", "mishap")},
}


def definition(shop):
    reads = {name: read_tool(shop, name, FIRST_EDITION) for name in READS}
    writes = {
        name: _http_tool("POST", f"{shop}/write/{name}/{{order}}/{{token}}", settings)
        for name, settings in WRITES.items()
    }
    code = {name: {"parameters": _PARAMETERS, **settings} for name, settings in CODE.items()}
    return {"agent": NAME, "tools": reads | writes | code}


def read_tool(shop, name, edition):
    return _http_tool("GET", f"{shop}/read/{name}/{{order}}/{edition}", READS[name])


def _http_tool(method, url, settings):
    headers = {"Account": "${scope:account}"}
    if settings.get("reuse", {}).get("share") != "account":
        headers["Person"] = "${scope:person}"
    http = {"method": method, "url": url, "headers": headers}
    return {"parameters": _PARAMETERS, "http": http, "timeout": TIMEOUT, **settings}
