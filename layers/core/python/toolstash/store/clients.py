"""AWS clients, each made on first use: a plain hit needs none of them."""

import threading
from typing import Any

from botocore.config import Config
from botocore.session import Session

from toolstash.connections import time_replies, tune_connections
from toolstash.store.dynamodb import ATTEMPT_SECONDS

_LAST_ATTEMPT_SECONDS = 4


class Clients:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._made: dict[str, Any] = {}
        self._lock = threading.Lock()

    def __getitem__(self, service: str) -> Any:
        with self._lock:
            if service not in self._made:
                self._made[service] = self._make(service)
            return self._made[service]

    def _make(self, service: str) -> Any:
        config = Config(connect_timeout=1, retries={"mode": "standard", "total_max_attempts": 2})
        client = self._session.create_client(service, config=config)
        tune_connections(client)
        time_replies(client, _seconds_for)
        client.meta.events.register("before-send.s3", _send_body_at_once)
        return client


def _seconds_for(attempt: int) -> float:
    """A kept connection can die unnoticed while Lambda is frozen. The second attempt has a new one."""
    return ATTEMPT_SECONDS if attempt == 1 else _LAST_ATTEMPT_SECONDS


def _send_body_at_once(request: Any, **_: object) -> None:
    """botocore would wait a second, outside any timeout, for leave to send an upload."""
    request.headers.pop("Expect", None)
