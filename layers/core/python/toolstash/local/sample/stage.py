"""Sets the sample up on a local server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolstash.client import AdminClient, Client
from toolstash.definitions.files import read_agent_file
from toolstash.local.loopback import LoopbackServer
from toolstash.local.sample.shop import Shop
from toolstash.local.server import LocalServer


@contextmanager
def open_shop(server: LocalServer) -> Iterator[tuple[Shop, Client]]:
    """The shop, and its agent's client, which is yet to be bound to a person."""
    shop = Shop()
    with LoopbackServer(shop.answer) as upstream, AdminClient(server.url, server.admin_key) as admin:
        definition: Any = read_agent_file(Path(__file__).with_name("agent.yaml")).document
        definition["environments"]["production"]["shop"] = upstream.url
        agent = admin.apply(definition)["agent"]
        admin.set_secret(agent, "shop_signing_key", shop.signing_key, environment="production")
        server.invoke("rotator", {})
        key = admin.create_key(agent, name="chat", person="*")
        with Client(server.url, key.key, agent=agent) as client:
            yield shop, client
