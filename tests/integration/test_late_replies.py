"""A run that ends near the request's deadline must reach its caller, however slow the store is by then."""

import pytest

from tests.support.upstream import Gate


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}])
@pytest.mark.parametrize(
    "settings", [{"reuse": {"cache": "latest"}}, {"writes": ["order"]}], ids=["read", "write"]
)
def test_the_result_does_not_wait_for_a_silent_store(stack, upstream, settings, headers):
    caches = {"latest": {"description": "Latest", "ttl": 600}} if "reuse" in settings else {}
    stack.apply(caches=caches, tools={"slow": {"http": {"url": upstream.url}, "timeout": 25, **settings}})
    silence = Gate()

    def go_silent_after_the_run(request, send):
        if upstream.requests:
            silence.hold()
        return send()

    upstream.on("/", lambda _: stack.advance(24) or {"done": True})
    with stack.intercepting(go_silent_after_the_run):
        call = stack.start(stack.call, "slow", headers=headers, conversation="c")
        try:
            assert call.result(timeout=20)["result"] == {"done": True}
        finally:
            silence.open()
