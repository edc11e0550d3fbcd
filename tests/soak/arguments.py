"""What callers send beside an order's number."""

import json

# Each has a twin from which it differs only in what a careless gateway would tidy away.
NOTES = (
    {"sort": {"a": 1, "b": -1}},
    {"sort": {"b": -1, "a": 1}},
    {"amounts": [2.0, 9007199254740993]},
    {"amounts": [2, 9007199254740993]},
    {"phone": None, "tags": []},
    {"tags": []},
    {"name": "Zo\u00eb \U0001f600 &=%20"},
    {"name": "Zoe\u0308 \U0001f600 &=%20"},
)

# For the tools that do both. The upstream goes by these lists, and parses nothing.
VOLATILE = "SELECT now() FROM orders"
READING = {
    "query": ("SELECT * FROM orders WHERE state <> 'DELETE'",) * 7 + (VOLATILE,),
    "graphql": ("query { mutation: order { state } }",),
    "request": ("GET",),
}
WRITING = {
    "query": (
        "UPDATE orders SET state = 'sent'",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT 1; DROP TABLE orders",
        "SELECT ship(id) FROM orders",
    ),
    "graphql": ("mutation { ship { state } }", "query A { order { state } } mutation B { ship { state } }"),
    "request": ("POST", "get"),
}


def extra_in(arguments):
    """In one order, since that of the top level doesn't count."""
    return {name: arguments[name] for name in ("statement", "note") if name in arguments}


def spelled(value):
    """Text that tells apart what `==` doesn't: the order of keys, and 2 from 2.0."""
    return json.dumps(value)
