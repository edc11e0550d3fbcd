"""The whole stack on loopback: store, functions, HTTP API and schedules."""

import errno
import json
import os
import socket
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from botocore.exceptions import BotoCoreError, ClientError

from toolstash.client import AdminClient, ToolstashError
from toolstash.local import front, invocations
from toolstash.local.aws import EmbeddedAws, create_resources, isolated_environment
from toolstash.local.data_folder import HISTORY_DAYS, DataFolder
from toolstash.local.errors import LocalError
from toolstash.local.functions import MCP_FUNCTIONS, PACKAGE, deployed_name
from toolstash.local.loopback import LoopbackServer, is_loopback, listen
from toolstash.local.own_functions import OwnFunctions
from toolstash.local.pool import InvocationFailed, Pool
from toolstash.local.timer import every
from toolstash.stdio.servers import Servers

IDLE_SECONDS = 60
ROLLUP_SECONDS = 60


class LocalServer:
    """Runs from `start` to `stop`, or for a `with` block. `on_log` gets each line that a handler logs.

    Its data is kept in the emulator at `aws_endpoint`, or else in `data_folder`, or else in memory.
    """

    url: str
    admin_key: str
    aws_endpoint: str
    resources: dict[str, str]

    def __init__(
        self,
        *,
        port: int = 0,
        aws_endpoint: str | None = None,
        data_folder: Path | None = None,
        rotate_every: float = 60,
        lambdas: Mapping[str, str] | None = None,
        on_log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._port = port
        self._emulator = aws_endpoint
        self._folder = DataFolder(data_folder) if data_folder else None
        self._rotate_every = rotate_every
        self._lambdas = lambdas or {}
        self._on_log = on_log
        self._running = ExitStack()
        self.mcp_servers = Servers()

    def start(self) -> Self:
        with ExitStack() as stack:
            if self._folder:
                stack.enter_context(self._folder.opened())
            listener = stack.enter_context(_listen(self._port))
            self.aws_endpoint = self._emulator or stack.enter_context(EmbeddedAws(self._folder)).url
            self._start_functions(stack)
            self.url = stack.enter_context(LoopbackServer(partial(front.answer, self._pool), listener)).url
            self.admin_key = self._kept_admin_key() or self._new_admin_key()
            stack.enter_context(every(self._rotate_every, partial(self._invoke_unattended, "rotator", {})))
            stack.enter_context(every(ROLLUP_SECONDS, partial(self._invoke_unattended, "rollup", {})))
            stack.enter_context(every(IDLE_SECONDS / 4, partial(self._pool.retire_idle, IDLE_SECONDS)))
            stack.enter_context(every(IDLE_SECONDS / 4, self.mcp_servers.retire_idle))
            self._running = stack.pop_all()
        return self

    def stop(self) -> None:
        self._running.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def console_url(self) -> str:
        """Opens the console, signed in."""
        return f"{self.url}/console/#key={self.admin_key}"

    def invoke(self, function: str, event: object) -> Any:
        """Hands an event straight to `gateway`, `admin`, `worker`, `rotator` or `rollup`."""
        return self._pool.invoke(function, event)

    def worker_pids(self, function: str | None = None, *, busy: bool = False) -> list[int]:
        """The processes of that function, or of all; with `busy`, only those that are handling an event."""
        return self._pool.pids(function, busy=busy)

    def _kept_admin_key(self) -> str | None:
        """So that what was exported or bookmarked last time still works. It may have been revoked since."""
        if not (self._folder and (key := self._folder.admin_key())):
            return None
        with suppress(ToolstashError), AdminClient(self.url, key) as admin:
            admin.request("GET", "/keys")
            return key
        return None

    def _new_admin_key(self) -> str:
        key: str = self.invoke("admin", {"action": "create_admin_key", "name": "local"})["key"]
        if self._folder:
            self._folder.keep_admin_key(key)
        return key

    def _start_functions(self, stack: ExitStack) -> None:
        own = stack.enter_context(OwnFunctions(self._lambdas, isolated_environment(self.aws_endpoint)))
        other_functions = self._stand_in("AWS_ENDPOINT_URL_LAMBDA")
        lambda_api = stack.enter_context(
            LoopbackServer(
                partial(invocations.answer, self._start_worker, own, self.mcp_servers, other_functions)
            )
        )
        stack.enter_context(self.mcp_servers)
        # The template loads the handlers while the embedded AWS is still starting.
        self._pool = stack.enter_context(Pool(self._environment(lambda_api.url), self._on_log))
        try:
            self.resources = self._pool.variables = create_resources(self.aws_endpoint)
        except (BotoCoreError, ClientError, ValueError) as error:
            raise LocalError(
                f"Couldn't create the table, bucket and key at {self.aws_endpoint}: {error}"
            ) from error

    def _environment(self, lambda_api: str) -> dict[str, str]:
        networks = ["127.0.0.0/8", "::1/128", os.environ.get("TOOLSTASH_ALLOWED_NETWORKS")]
        return isolated_environment(self.aws_endpoint) | {
            "AWS_ENDPOINT_URL_LAMBDA": lambda_api,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self._stand_in("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
            or lambda_api,
            "POWERTOOLS_SERVICE_NAME": "toolstash",
            "TOOLSTASH_ALLOWED_NETWORKS": ",".join(filter(None, networks)),
            "TOOLSTASH_CONSOLE_DIR": str(PACKAGE / "console"),
            "TOOLSTASH_HISTORY_DAYS": str(HISTORY_DAYS),
            # An emulator keeps results from one start to the next, at which `npx` may fetch another version.
            "TOOLSTASH_MCP_BUILD": uuid.uuid4().hex,
            "TOOLSTASH_MCP_FUNCTIONS": MCP_FUNCTIONS,
            "TOOLSTASH_WORKER": deployed_name("worker"),
        }

    def _stand_in(self, variable: str) -> str | None:
        """The user's own endpoint for a service counts only on loopback, so it can't be real AWS."""
        endpoint = os.environ.get(variable, "")
        return endpoint if is_loopback(endpoint) else self._emulator

    def _start_worker(self, event: object) -> None:
        threading.Thread(target=self._invoke_unattended, args=("worker", event), daemon=True).start()

    def _invoke_unattended(self, function: str, event: object) -> None:
        try:
            self.invoke(function, event)
        except InvocationFailed as failure:
            self._on_log(json.dumps({"level": "ERROR", "message": str(failure)}))


def _listen(port: int) -> socket.socket:
    try:
        return listen(port)
    except OSError as error:
        reason = "it is in use" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0).lower()
        advice = "Choose another with --port, or any free one with --port 0."
        raise LocalError(f"Can't listen on port {port}: {reason}. {advice}") from error
