"""The console's main screens in Chromium, by the clock, on the local server. None has a target."""

import io
import json
import shutil
from contextlib import redirect_stderr
from dataclasses import dataclass
from statistics import median

import httpx
from playwright.sync_api import sync_playwright
from rich import box
from rich.table import Table

from tests.support.browser import CHROMIUMS, QUIET_FLAGS, WINDOW
from toolstash.definitions.limits import TURN_CALLS
from toolstash.testing import local_gateway

ROUNDS = 5
ORDERS_PER_KB = 7
_ARGUMENTS = {"page": {"type": "integer", "description": "Which page of the orders to give."}}
# Gives the milliseconds from a click until a new `shown` is painted, and those with a request open.
_CLICK = """async ([clicked, shown]) => {
  const before = document.querySelector(shown);
  performance.clearResourceTimings();
  const began = performance.now();
  document.querySelector(clicked).click();
  do {
    if (performance.now() - began > 30_000) throw new Error(`${shown} was never shown.`);
    await new Promise(requestAnimationFrame);
  } while ([before, null].includes(document.querySelector(shown)));
  await new Promise((painted) => setTimeout(painted));
  const taken = performance.now() - began;
  let [waited, countedUntil] = [0, began];
  for (const { startTime, responseEnd } of performance.getEntriesByType("resource")) {
    waited += Math.max(0, responseEnd - Math.max(startTime, countedUntil));
    countedUntil = Math.max(countedUntil, responseEnd);
  }
  return [taken, waited];
}"""


@dataclass(frozen=True)
class Input:
    agent: str
    tools: int
    # Those that are waiting, and one for each of as many other tools as it takes.
    calls: int
    waiting: int
    kilobytes: int


SMALL = Input("small", tools=5, calls=5, waiting=1, kilobytes=1)
LARGE = Input("large", tools=500, calls=125, waiting=25, kilobytes=1000)


def screens(bench):
    program = next(filter(None, map(shutil.which, CHROMIUMS)), None)
    if not program:
        return "The console was skipped, since no Chromium is on PATH."
    with redirect_stderr(io.StringIO()), local_gateway() as gateway, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET_FLAGS)
        small, large = (_medians(bench, gateway, browser, given) for given in (SMALL, LARGE))
    table = Table("Console", "Input", "Small", "Large", "Of that, waiting for the gateway", box=box.SIMPLE)
    for (screen, unit), (large_ms, waited_ms) in large.items():
        small_ms, _ = small[screen, unit]
        sizes = f"{getattr(SMALL, unit)} or {getattr(LARGE, unit)} {unit}"
        table.add_row(screen, sizes, *(f"{ms:.0f} ms" for ms in (small_ms, large_ms, waited_ms)))
    return table


def _medians(bench, gateway, browser, given):
    _make_agent(bench, gateway, given)
    tab = Tab(browser, gateway, given.agent)
    # The first round starts the functions' processes, and the screens' modules.
    _, *rounds = [
        {(screen, unit): times for screen, unit, times in _tour(tab, number)}
        for number in range(1, ROUNDS + 2)
    ]
    tab.page.close()
    return {
        screen: [median(column) for column in zip(*(each[screen] for each in rounds), strict=True)]
        for screen in rounds[0]
    }


def _make_agent(bench, gateway, given):
    result = _orders(given.kilobytes)
    bench.backend.on("/orders", lambda request: result if request.json["page"] else _orders(1))
    orders = bench.tool("orders", _ARGUMENTS, reuse={"ttl": 3600}, cost=0.002)
    reads = {f"orders_{number}": orders for number in range(given.tools - 1)}
    refund = bench.tool("refund", _ARGUMENTS, approval=True)
    gateway.apply({"agent": given.agent, "tools": reads | {"refund": refund}})
    names = list(reads)[: given.calls - given.waiting] + ["refund"] * given.waiting
    url, headers = f"{gateway.url}/v1/agents/{given.agent}", {"Authorization": f"Bearer {gateway.admin_key}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as http:
        for start in range(0, len(names), TURN_CALLS):
            calls = [{"tool": name, "arguments": {"page": 0}} for name in names[start : start + TURN_CALLS]]
            http.post("/calls", json={"calls": calls}).raise_for_status()


def _orders(kilobytes):
    note = "paid, shipped from Zürich to 東京, https://shop.example/a?b=1"
    orders = [
        {"id": 7919 * number, "total": number % 900 + 0.25, "note": note, "lines": [{"sku": f"{number:x}"}]}
        for number in range(kilobytes * ORDERS_PER_KB)
    ]
    return json.dumps(orders).encode()


def _tour(tab, number):
    """Yields each screen's name, the field of `Input` that it grows with, and its times.

    `number` is an argument that no call has had.
    """
    yield "Tools", "tools", tab.click("nav [href$=tools]", "td[data-label=Reuse]")
    yield "A tool's editor", "tools", tab.click("td [href$=orders_0]", ".workbench")
    tab.page.get_by_label("page (optional)").fill(str(number))
    run = ".workbench > .card [type=submit]"
    yield "Try It, a miss", "kilobytes", tab.click(run, ".try-output:has(.badge.warn) pre")
    yield "Try It, a hit", "kilobytes", tab.click(run, ".try-output:has(.badge.good) pre")
    yield "A call's page", "kilobytes", tab.click(".try-output a", "[aria-label=Result] pre")
    yield "History", "calls", tab.click("nav [href$=history]", "td[data-label=Cache]")
    yield "Overview", "calls", tab.click("nav [href$=overview]", "[aria-label='By tool'] td")
    yield "Approvals", "waiting", tab.click("nav [href$=approvals]", "[aria-label=refund] pre")


class Tab:
    def __init__(self, browser, gateway, agent):
        self.page, self._open_requests = browser.new_page(viewport=WINDOW), set()
        self.page.on("request", lambda request: self._open_requests.add(request))
        for end in ("requestfinished", "requestfailed"):
            self.page.on(end, lambda request: self._open_requests.discard(request))
        self.page.add_init_script(f"sessionStorage.setItem('toolstash.key', '{gateway.admin_key}')")
        self._url = gateway.url
        self.open(agent, "secrets")

    def open(self, agent, screen):
        self.page.goto("about:blank")
        self._open_requests.clear()
        self.page.goto(f"{self._url}/console/#/{agent}/{screen}")
        self.page.wait_for_selector("main h1")

    def click(self, clicked, shown):
        """Also waits for what the screen fetches once it is shown, so that the next one isn't charged."""
        times = self.page.evaluate(_CLICK, [clicked, shown])
        while self._open_requests:
            self.page.wait_for_timeout(50)
        return times
