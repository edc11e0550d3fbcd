"""AWS clients, each made on first use: a plain hit needs none of them."""

import threading
from typing import Any

from botocore.config import Config
from botocore.session import Session

from toolstash.connections import tune_connections


class Clients:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._made: dict[str, Any] = {}
        self._lock = threading.Lock()

    def __getitem__(self, service: str) -> Any:
        with self._lock:
            if service not in self._made:
                config = Config(
                    connect_timeout=1, read_timeout=4, retries={"mode": "standard", "total_max_attempts": 2}
                )
                self._made[service] = self._session.create_client(service, config=config)
                tune_connections(self._made[service])
            return self._made[service]
