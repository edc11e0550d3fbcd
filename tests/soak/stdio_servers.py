"""The local server's stdio servers, as the soak sets them up."""

import json
import sys
from urllib.parse import urlsplit

from tests.soak import stdio_server
from toolstash.stdio.servers import Servers


class StdioServers(Servers):
    def __init__(self, folder, shop_url, clock):
        super().__init__()
        self._clock = clock
        arguments = ["-I", "-S", stdio_server.__file__, str(urlsplit(shop_url).port)]
        entry = {"command": sys.executable, "args": arguments, "env": dict.fromkeys(stdio_server.HEADERS, "")}
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
        self.use(folder / "mcp.json")

    def answer(self, suffix, event):
        # A call goes on here when its gateway has been killed.
        with self._clock.holding():
            return super().answer(suffix, event)
