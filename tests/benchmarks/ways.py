"""The ways of doing one piece of work on a local gateway, and the CPU time that each takes.

A way is a function that does what must come first, and returns the act to be timed. An act returns text.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import sync_playwright

from tests.benchmarks.console import Tab
from tests.support import stdio_scripted
from tests.support.browser import CHROMIUMS, QUIET_FLAGS
from tests.support.local import TOOLSTASH, cpu_seconds, eventually
from tests.support.upstream import Upstream
from toolstash.local.data_folder import FOLDER_NAME
from toolstash.local.server import LocalServer
from toolstash.testing import LocalGateway

INTERFACES = REST, MCP, CLIENT, TOOL_CALLS, COMMAND, CONSOLE = (
    *("REST", "MCP", "Python client", "run_tool_calls", "Command line", "Console"),
)
# The least of them counts. A command is run once, since most of its time is its start.
_TRIES = 3


@contextmanager
def new_rig(bench):
    with ExitStack() as closing:
        folder = Path(closing.enter_context(TemporaryDirectory()))
        command, *words = stdio_scripted.COMMAND
        servers = {"main": {"command": command, "args": [*words, "legacy"]}}
        (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        server = closing.enter_context(LocalServer(data_folder=folder / FOLDER_NAME))
        browser = None
        if program := next(filter(None, map(shutil.which, CHROMIUMS)), None):
            browser = closing.enter_context(sync_playwright()).chromium.launch(
                executable_path=program, args=QUIET_FLAGS
            )
        yield Rig(replace(bench, backend=closing.enter_context(Upstream())), folder, server, browser, closing)


class Rig:
    def __init__(self, bench, folder, server, browser, closing):
        self.tool, self.backend, self.folder, self.server = bench.tool, bench.backend, folder, server
        self.numbers = count(1)
        self.gateway = LocalGateway(server, closing, folder / "mcp.json")
        headers = {"Authorization": f"Bearer {server.admin_key}"}
        self.http = closing.enter_context(
            httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=30)
        )
        self._browser, self._tab = browser, None
        self._chromium = browser and browser.new_browser_cdp_session()

    def apply(self, definition, secrets=None):
        """As a new agent, which all that follows is for."""
        self.agent = f"agent{next(self.numbers)}"
        self.gateway.apply(definition | {"agent": self.agent}, secrets)
        self.client = self.gateway.client()

    def timed(self, ways, expected, requests=None):
        """By interface, milliseconds. Each act must give `expected`, and cause that many `requests`."""

        def once(interface):
            act = ways[interface]()
            self.backend.requests.clear()
            before = self._seconds(interface)
            text = act()
            eventually(lambda: len(self.backend.requests) >= (requests or 0))
            eventually(lambda: not self.server.worker_pids("worker", busy=True))
            after = self._seconds(interface)
            is_right = interface == CONSOLE or re.search(expected, text)
            if not is_right or requests not in (None, len(self.backend.requests)):
                raise RuntimeError(f"{interface} didn't do the work that was timed: {text[:500]}")
            return 1000 * sum(seconds - before.get(whose, 0) for whose, seconds in after.items())

        return {
            interface: min(once(interface) for _ in range(1 if interface == COMMAND else _TRIES))
            for interface in ways
            if self._browser or interface != CONSOLE
        }

    def _seconds(self, interface):
        pids = self.server.worker_pids()
        if interface == CONSOLE:
            pids += [each["id"] for each in self._chromium.send("SystemInfo.getProcessInfo")["processInfo"]]
        commands = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return {pid: cpu_seconds(pid) for pid in pids} | {"own": time.process_time(), "commands": commands}

    def calls(self, tool, arguments):
        """The ways to call a tool as a model does. `arguments` may be a function that gives new ones."""
        acts = {
            REST: lambda given: self.rest("POST", f"/tools/{tool}/calls", {"arguments": given}),
            MCP: partial(self.mcp, tool),
            CLIENT: lambda given: json.dumps(self.client.call(tool, given, for_model=True).raw),
            TOOL_CALLS: lambda given: self.client.run_tool_calls(
                [{"type": "tool_use", "id": "1", "name": tool, "input": given}]
            )[0]["content"][0]["content"],
            COMMAND: lambda given: self.command("call", tool, "-", "--for-model", stdin=json.dumps(given)),
        }
        return given_to(acts, arguments if callable(arguments) else lambda: arguments)

    def rest(self, method, path, body=None, api="/v1"):
        url, headers = f"{api}/agents/{self.agent}{path}", {"Toolstash-For-Model": "true"}
        return self.http.request(method, url, json=body, headers=headers).raise_for_status().text

    def admin(self, method, path, body=None):
        return self.rest(method, path, body, "/admin/v1")

    def mcp(self, tool, arguments, endpoint=None):
        params = {"name": tool, "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        url = endpoint or f"/v1/agents/{self.agent}/mcp"
        return self.http.post(url, json=message, headers={"MCP-Protocol-Version": "2025-11-25"}).text

    def builder(self, tool, /, **arguments):
        return self.mcp(tool, {"agent": self.agent, **arguments}, "/admin/v1/mcp")

    def command(self, *words, stdin="", folder=None):
        chosen = {"URL": self.server.url, "KEY": self.server.admin_key, "AGENT": self.agent}
        environment = os.environ | {f"TOOLSTASH_{name}": value for name, value in chosen.items()}
        options = {"input": stdin, "env": environment, "cwd": folder, "text": True}
        ended = subprocess.run([*TOOLSTASH, *words], capture_output=True, check=False, **options)
        return f"{ended.stdout}{ended.stderr}exit {ended.returncode}"

    def click(self, screen, clicked, shown, first=lambda page: None):
        """The console's way: a click on that screen, until a new `shown` is painted."""

        def way():
            self._tab = self._tab or Tab(self._browser, self.gateway, self.agent)
            self._tab.open(self.agent, screen)
            first(self._tab.page)
            self._tab.page.wait_for_selector(clicked)
            return partial(self._tab.click, clicked, shown)

        return {CONSOLE: way}


def given_to(acts, new_input):
    """The ways in which each of these acts is given a new input."""
    return {interface: lambda act=act: partial(act, new_input()) for interface, act in acts.items()}


def as_they_are(acts):
    return {interface: lambda act=act: act for interface, act in acts.items()}
