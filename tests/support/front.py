"""The Python client on a `stack`, for tests that need both it and a hand on the handlers."""

from contextlib import contextmanager

from tests.support.upstream import Reply, Upstream
from toolstash.client import Client


@contextmanager
def client_of(stack, **scope):
    """Its server also serves the pages that a `connect_url` leads to."""

    def forward(request):
        headers = dict(request.headers) | {"X-Forwarded-Proto": "http"}
        response = stack.request(request.method, request.target, key="", headers=headers, body=request.body)
        kept = {name.title(): response.headers.get(name) for name in ("location", "content-type")}
        return Reply(response.text.encode(), response.status, kept)

    with Upstream() as front, Client(front.url, stack.admin_key, agent=stack.agent, **scope) as client:
        front.on("/", forward)
        yield client
