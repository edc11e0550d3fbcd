"""Customers who keep the sample busy, so that the console has something to show."""

import random
from contextlib import suppress

from toolstash.client import Client, ToolstashError
from toolstash.local.sample.shop import CUSTOMERS, ORDER_IDS

_PEOPLE = list(CUSTOMERS)
_QUERIES = ["lamp", "desk", "oak", "rug"]
_WEIGHTS = {
    "get_order": 40,
    "search_products": 25,
    "is_late": 15,
    "track_parcel": 15,
    "list_orders": 4,
    "cancel_order": 3,
}


def open_with_one_of_each(client: Client) -> None:
    """Hits, misses, a nested call, a write, failures, a waiting approval and prefetches."""
    client = client.bind(person="user-1", conversation="chat-user-1")
    for tool, order_id in [
        ("is_late", "A9"),
        ("is_late", "A9"),
        ("get_order", "A9"),
        ("track_parcel", "A9"),
        ("cancel_order", "A9"),
        ("get_order", "A9"),
        ("track_parcel", "A9"),
        ("track_parcel", "A9"),
        ("track_parcel", ORDER_IDS[-1]),
        ("get_order", "B7"),
        ("refund_order", "A9"),
    ]:
        client.call(tool, {"order_id": order_id}, wait=0)
    client.call("list_orders")
    for person in _PEOPLE:
        client.bind(person=person, conversation=f"chat-{person}").call("search_products", {"query": "lamp"})


def make_a_call(client: Client) -> None:
    person = random.choice(_PEOPLE)
    [tool] = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    other_arguments = {"search_products": {"query": random.choice(_QUERIES)}, "list_orders": {}}
    arguments = other_arguments.get(tool, {"order_id": random.choice(CUSTOMERS[person])})
    # Whoever is at the console may have changed the tools or revoked the key.
    with suppress(ToolstashError):
        client.bind(person=person, conversation=f"chat-{person}").call(tool, arguments, wait=0)
