"""How often each thing is done. The numbers in each table are weights."""

from typing import NamedTuple

from tests.soak import agent

# Traffic is lopsided, so that there are both hits and races.
ACCOUNTS = {"account-1": 4, "account-2": 1}
# The second signs in, and has the first one's name at the issuer.
PEOPLE = {"user-1": 4, f"{agent.SIGN_IN}:user-1": 1}
_ENVIRONMENTS = {"production": 15, "staging": 1}
_ORDERS_READ = {"1": 7, "2": 3, agent.BUSY_ORDER: 1}
_ORDERS_WRITTEN = {"1": 1, "2": 1, agent.BUSY_ORDER: 4}
_STEPS = {
    "turn": 60,
    "read": 40,
    "write": 12,
    "crowd": 5,
    "approval": 4,
    "browse": 26,
    "read_on": 36,
    "context": 8,
    "recall": 4,
    "invalidate": 1,
    "webhook": 2,
    "clear": 2,
    "edit": 2,
    "secret": 2,
    "connect": 2,
    "disconnect": 1,
    "erase": 1,
    "intrusion": 4,
}
_READS = {
    "get_order": 32,
    "get_stock": 36,
    "get_terms": 60,
    "get_sorted": 64,
    "get_profile": 16,
    "get_by_mcp": 12,
    "get_manual": 14,
    "get_by_connection": 6,
    "get_by_stdio": 5,
    "get_by_lambda": 4,
    "get_in_caller": 3,
    "get_price": 3,
    "get_rate": 3,
    "get_quota": 5,
    "get_checked": 4,
    "query": 4,
    "graphql": 2,
    "request": 2,
    "search": 2,
    "summarize": 3,
    "ask_ai": 4,
    "get_invoice": 1,
    "get_order_slowly": 1,
}
_WRITES = {
    **dict.fromkeys((name for name in agent.WRITES if name != "refund"), 1),
    "update_by_code": 1,
    "update_by_ai": 1,
    "update_order": 2,
    "query": 3,
}


class Mix(NamedTuple):
    steps: dict = _STEPS
    reads: dict = _READS
    writes: dict = _WRITES
    orders_read: dict = _ORDERS_READ
    orders_written: dict = _ORDERS_WRITTEN
    environments: dict = _ENVIRONMENTS
    # The shares of a turn's calls that write, and that search for a tool.
    turn_writes: float = 0.01
    turn_searches: float = 0.015
    # The shares of steps that are in a conversation, and that have the narrow key.
    conversations: float = 0.25
    narrow_keys: float = 0.05
    # The share of browsers who write before they look at what was fetched ahead.
    hasty_browsers: float = 0.1


# A long round has room for more turns between its changes, so that results live long enough to be overtaken.
LONG_MIX = Mix(_STEPS | {"turn": 250}, turn_writes=0.003)
