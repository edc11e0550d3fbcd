"""What one Lambda instance keeps between events."""

import os
from collections.abc import Mapping
from functools import cache
from ipaddress import ip_network

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject, encode
from toolstash.store.errors import reaching
from toolstash.store.store import Store


class Runtime:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.history_seconds = int(environment.get("TOOLSTASH_HISTORY_DAYS", 30)) * limits.DAY
        self.store = Store(
            environment["TOOLSTASH_TABLE"],
            environment["TOOLSTASH_BUCKET"],
            environment["TOOLSTASH_KMS_KEY"],
            self.history_seconds,
        )
        self.worker = environment.get("TOOLSTASH_WORKER", "")
        self.approval_topic = environment.get("TOOLSTASH_APPROVAL_TOPIC", "")
        self.console_url = environment.get("TOOLSTASH_CONSOLE_URL", "")
        self.prefetch_workers = int(environment.get("TOOLSTASH_PREFETCH_WORKERS", limits.PREFETCH_WORKERS))
        self.console_folder = environment.get("TOOLSTASH_CONSOLE_DIR", "")
        networks = environment.get("TOOLSTASH_ALLOWED_NETWORKS", "").split(",")
        self.allowed_networks = [ip_network(network.strip()) for network in networks if network.strip()]

    def wake_worker(self, event: JsonObject) -> None:
        with reaching("Lambda"):
            self.store.clients["lambda"].invoke(
                FunctionName=self.worker, InvocationType="Event", Payload=encode(event)
            )


@cache
def current_runtime() -> Runtime:
    return Runtime(os.environ)
