"""How long `toolstash dev` takes to start, list calls and advise, with a long history in its data folder."""

import base64
import json
import os
import subprocess
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.rows import compared
from tests.support.local import TOOLSTASH, serving
from toolstash.client import AdminClient, Client
from toolstash.definitions import limits
from toolstash.local.data_folder import FOLDER_NAME, DataFolder
from toolstash.store import layout
from toolstash.store.addresses import new_call_id
from toolstash.store.payloads import pack, unpack

CALLS = 100_000
STARTS = 5
AGENT = "agent: shop\ntools: {quote: {code: {source: 'return {total: 36}'}, reuse: {ttl: 60}}}\n"


def with_long_history():
    with TemporaryDirectory() as short, TemporaryDirectory() as long:
        folders = {"1 call": Path(short), f"{CALLS:,} calls": Path(long)}
        for folder in folders.values():
            (folder / "agent.yaml").write_text(AGENT)
            with _dev(folder) as dev, Client(dev.url, dev.key, agent="shop") as client:
                client.call("quote")
        multiply_history(DataFolder(Path(long, FOLDER_NAME)), CALLS)
        # In turns, so that the machine's other work falls on both alike.
        timings = [[_start_and_list(folder) for folder in folders.values()] for _ in range(STARTS)]
        advised = _advise(Path(long))
    for size, own in zip(folders, zip(*timings, strict=True), strict=True):
        starts, listings = zip(*own, strict=True)
        yield compared(f"`dev` starts, with {size} of history", [median(starts)], "{:.1f} s")
        yield compared("  and lists the newest 50", [median(listings) * 1000], "{:.0f} ms")
    yield compared("  and `toolstash advise` reads and weighs them all", [advised], "{:.0f} s")


def _dev(folder):
    return serving(folder, "dev", "agent.yaml", "--json")


def _start_and_list(folder):
    began = time.monotonic()
    with _dev(folder) as dev:
        ready = time.monotonic()
        with AdminClient(dev.url, dev.key) as admin:
            admin.request("GET", "/agents/shop/calls")
        return ready - began, time.monotonic() - ready


def _advise(folder):
    with _dev(folder) as dev:
        environment = os.environ | {"TOOLSTASH_URL": dev.url, "TOOLSTASH_KEY": dev.key}
        began = time.monotonic()
        advice = json.loads(subprocess.check_output([*TOOLSTASH, "advise", "--json"], env=environment))
        if advice["covered"]["calls"] != CALLS:
            raise RuntimeError(f"The advice didn't cover all calls: {advice['covered']}")
        return time.monotonic() - began


def multiply_history(folder, calls):
    """Copy its latest call over the last week, each copy into an item of its own."""
    with closing(folder.connect()) as database, database:
        latest = "SELECT item FROM items WHERE pk GLOB ? ORDER BY sk DESC LIMIT 1"
        [(text,)] = database.execute(latest, [f"{layout.HISTORY}*"])
        item, now = json.loads(text), time.time()
        summary = unpack(base64.b64decode(item["summary"]["B"]))
        for number in range(1, calls):
            call_id = new_call_id(now - 7 * limits.DAY * number / calls, deferred=False)
            lane = item["pk"]["S"][:-1] + call_id[-1]
            packed = base64.b64encode(pack(summary | {"id": call_id})).decode()
            copy = item | {"pk": {"S": lane}, "sk": {"S": call_id}, "summary": {"B": packed}}
            row = [lane, call_id, item["ttl"]["N"], json.dumps(copy)]
            database.execute("INSERT INTO items VALUES (?, ?, ?, ?)", row)
