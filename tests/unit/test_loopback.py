"""The local listeners' HTTP."""

import httpx
import pytest

from toolstash.local.loopback import LoopbackServer, Response


@pytest.mark.parametrize("connection", ["close", None])
def test_a_reply_says_when_its_connection_ends_so_that_no_client_uses_it_again(connection):
    with LoopbackServer(lambda request: Response(200)) as server:
        reply = httpx.get(server.url, headers={"Connection": connection or "keep-alive"}, trust_env=False)

    assert reply.headers.get("Connection") == connection
