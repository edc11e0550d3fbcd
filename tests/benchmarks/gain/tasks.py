"""What an agent is set to do: an API with its OpenAPI document, and conversations that call it."""

from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

from tests.benchmarks.contenders import TTL_SECONDS
from tests.benchmarks.lambdas.routes import send


class Conversation(NamedTuple):
    account: str
    person: str
    # It is given `call(tool, arguments, select=None)`, which returns a read's true result.
    script: Callable


class Task:
    # One read, which spares the figures an instance's cold start.
    warm_up: Conversation
    # By tool, what the model asks for where it has to search.
    queries = MappingProxyType({})

    def __init__(self, server, document, url, used, token=None):
        """`server` sees each request to the API at `url`. `used` names the operations that are called."""
        self.server, self.document, self.url, self.token = server, document, url, token
        self._headers = {"Authorization": f"token {token}"} if token else {}
        self._routes = {
            operation["operationId"]: (method.upper(), path)
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
            if operation["operationId"] in used
        }

    def declarations(self):
        """By tool, the records and rules that an owner who knows the task would write."""
        raise NotImplementedError

    def truth(self, tool, arguments):
        """A read's right answer at this moment. The server doesn't see it being asked."""
        raise NotImplementedError

    def is_read(self, tool):
        return self._routes[tool][0] == "GET"

    def directly(self, tool, arguments, url=None):
        method, path = self._routes[tool]
        return send(method, (url or self.url) + path, self._headers, arguments)

    def tools_for_peers(self):
        return {
            tool: {"http": {"method": method, "url": self.url + path, "headers": self._headers}}
            | ({"reuse": {"ttl": TTL_SECONDS}} if self.is_read(tool) else {})
            for tool, (method, path) in self._routes.items()
        }
