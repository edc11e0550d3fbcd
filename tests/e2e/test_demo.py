import re
import subprocess

from tests.support.local import TOOLSTASH, eventually, serving
from toolstash.client import AdminClient


def test_the_demo_shows_each_step_with_what_it_measured(tmp_path):
    shown = subprocess.run(
        [*TOOLSTASH, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout

    rows = [re.split(r" {2,}", line.strip()) for line in shown.splitlines() if "_" in line]
    assert [row[2:5] for row in rows] == [
        ["miss: cold", "open", "1"],
        ["hit", "open", "0"],
        ["miss: cold", "open", "1"],
        ["bypass", "cancelled", "1"],
        ["miss: invalidated", "cancelled", "1"],
        ["bypass", "3 orders", "4"],
        ["hit", "depot", "0"],
        ["1 miss, 49 hits", "open", "1"],
    ]
    assert all(int(row[5].replace(",", "")) >= 300 for row in rows if row[4] == "1")
    assert max(map(len, shown.splitlines())) <= 80


def test_the_demo_fails_when_what_it_shows_does_not_hold():
    script = """
from toolstash.cli import main
from toolstash.local.sample import shop, tour
del tour.STEPS[-3:]
shop._STATE_AFTER["cancel"] = "open"
main()"""

    run = subprocess.run([TOOLSTASH[0], "-c", script, "demo"], capture_output=True, text=True)

    assert run.returncode == 1
    assert "A write, After the write" in run.stderr


def test_the_served_demo_has_something_on_every_screen_and_keeps_going(tmp_path):
    with serving(tmp_path, "demo", "--serve", "--json") as demo, AdminClient(demo.url, demo.key) as admin:

        def items(path, **params):
            return admin.request("GET", f"/agents/support/{path}", params=params).json()["items"]

        calls = items("calls")
        [nesting, *_] = reversed(items("calls", tool="is_late", cache="miss"))

        assert {call["status"] for call in calls} >= {"succeeded", "failed", "awaiting_approval"}
        assert {call["cache"]["status"] for call in calls} == {"hit", "miss", "bypass"}
        assert admin.request("GET", f"/agents/support/calls/{nesting['id']}").json()["children"]
        assert items("jwts")[0]["renewals"][0]["renewed_at"]
        assert any(row["invalidated_by"] for row in items("stats"))
        eventually(lambda: len(items("calls")) > len(calls) + 1)

    assert demo.process.returncode == 0
