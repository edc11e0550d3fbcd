"""Customers who keep the sample busy, so that the console has something to show."""

import random
from contextlib import suppress

from toolstash.client import Client, ToolstashError
from toolstash.local.sample.shop import ORDER_IDS

_PEOPLE = ["user-1", "user-2", "user-3", "user-4"]
_QUERIES = ["lamp", "desk", "oak", "rug"]
_WEIGHTS = {"get_order": 40, "search_products": 25, "is_late": 15, "track_parcel": 15, "cancel_order": 3}


def open_with_one_of_each(client: Client) -> None:
    """Hits, misses, a nested call, a write, failures and a waiting approval."""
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
    for person in _PEOPLE:
        client.bind(person=person, conversation=f"chat-{person}").call("search_products", {"query": "lamp"})


def make_a_call(client: Client) -> None:
    person = random.choice(_PEOPLE)
    [tool] = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    own_orders = ORDER_IDS[_PEOPLE.index(person) :: len(_PEOPLE)]
    arguments = (
        {"query": random.choice(_QUERIES)}
        if tool == "search_products"
        else {"order_id": random.choice(own_orders)}
    )
    # Whoever is at the console may have changed the tools or revoked the key.
    with suppress(ToolstashError):
        client.bind(person=person, conversation=f"chat-{person}").call(tool, arguments, wait=0)
