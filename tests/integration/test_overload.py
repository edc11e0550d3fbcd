"""Behind a proxy that throttles each partition: quick refusals or reported gaps, and never a wrong answer."""

import time
from collections import Counter
from random import Random

import pytest

from tests.benchmarks.prices import Units
from tests.support.throttling import ThrottlingProxy
from tests.support.tools import read, served, write

# A small share of DynamoDB's own, so that a test can use it up.
CAPACITY = Units(read=60, write=10)
# How long a request may pause for the table: if it is a hit, and if it is refused.
HIT_SECONDS, REFUSAL_SECONDS = 0.1, 1.5


class Shop:
    """Orders that have a version, which each write raises."""

    def __init__(self, stack, upstream):
        self._stack, self.versions = stack, Counter()
        upstream.on("/read", lambda request: {"version": self.versions[request.json["id"]]})
        upstream.on("/write", self._write)
        stack.apply(
            tools={
                "read": read(upstream, reads=["order:{id}"]),
                "write": write(upstream, writes=["order:{id}"]),
            }
        )
        self._key = stack.new_key()

    def _write(self, request):
        self.versions[request.json["id"]] += 1
        return {"version": self.versions[request.json["id"]]}

    def send(self, tool, *ids, **options):
        calls = [{"tool": tool, "arguments": {"id": id}} for id in ids]
        return self._stack.gateway("POST", "/calls", {"calls": calls}, key=self._key, **options)

    def turn(self, tool, *ids, **options):
        response = self.send(tool, *ids, **options)
        assert response.status == 200, response.text
        return response.json["items"]


@pytest.fixture
def proxy(stack, moto_url):
    with ThrottlingProxy(moto_url, CAPACITY) as proxy:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL_DYNAMODB", proxy.url)
            stack.restart()
            yield proxy
        stack.restart()


@pytest.fixture
def shop(stack, upstream, proxy):
    """Orders 1 and 2 are stored."""
    shop = Shop(stack, upstream)
    shop.turn("read", 1, 2)
    proxy.next_second()
    return shop


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each pause from here on. Unlike the clock, they don't depend on the machine."""
    made, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: [made.append(seconds), sleep(seconds)])
    return made


def recorded(stack):
    return {call["id"] for call in stack.admin("GET", "/calls?limit=1000").json["items"]}


def reported_gaps(caplog):
    return {id for record in caplog.records if record.message == "history gap" for id in record.calls}


@pytest.mark.parametrize("conversation", [{}, {"conversation": "chat-1"}], ids=["alone", "in a conversation"])
def test_a_full_lane_leaves_a_reported_gap_and_hits_stay_quick(
    stack, shop, proxy, pauses, caplog, capsys, conversation
):
    proxy.taken = {"log#": CAPACITY}

    hits = shop.turn("read", 1, 2, **conversation)

    assert [(served(hit), hit["result"]) for hit in hits] == [("hit", {"version": 0})] * 2
    assert sum(pauses) <= HIT_SECONDS
    assert reported_gaps(caplog) == {hit["id"] for hit in hits}
    assert '"StoreErrors"' in capsys.readouterr().out
    proxy.next_second()
    later = shop.turn("read", 1, 2)
    assert recorded(stack) >= {call["id"] for call in later}
    assert not recorded(stack) & reported_gaps(caplog)


def test_a_full_lane_loses_nothing_of_a_conversation(stack, shop, proxy):
    proxy.taken = {"log#": CAPACITY}

    shop.turn("read", 1, 2, conversation="chat-1")

    assert len(stack.gateway("GET", "/context", conversation="chat-1").json["entries"]) == 2


@pytest.mark.parametrize("full", ["def#", "key#", "stamp#", "entry#"])
@pytest.mark.parametrize("count", [1, 25])
def test_a_partition_that_cant_be_read_gives_a_quick_503(shop, upstream, proxy, pauses, full, count):
    proxy.taken, runs = {full: CAPACITY}, len(upstream.requests)

    response = shop.send("read", *range(1, count + 1))

    assert (response.status, len(upstream.requests)) == (503, runs)
    assert sum(pauses) <= REFUSAL_SECONDS
    proxy.next_second()
    assert [served(call) for call in shop.turn("read", 1, 2)] == ["hit", "hit"]


def test_a_write_whose_stamp_is_full_does_not_run(shop, proxy, pauses):
    proxy.taken = {"stamp#": Units(write=CAPACITY.write)}

    [refused] = shop.turn("write", 1)

    assert (refused["problem"]["status"], shop.versions[1]) == (503, 0)
    assert sum(pauses) <= REFUSAL_SECONDS
    proxy.next_second()
    shop.turn("write", 1)
    assert shop.turn("read", 1)[0]["result"] == {"version": 1}


def test_a_roll_up_that_was_throttled_catches_up(stack, shop, proxy):
    shop.turn("read", 1, 2)
    stack.advance(200)
    proxy.taken = {"log#": CAPACITY}
    stack.roll_up()

    proxy.next_second()
    stack.roll_up()

    stack.sweep("log#")
    assert stack.admin("GET", "/stats").json["total"]["calls"] == 4


@pytest.mark.parametrize("seed", range(2))
def test_more_traffic_than_fits_is_answered_rightly_or_refused(stack, shop, proxy, pauses, caplog, seed):
    chance, answered, refused = Random(seed), [], 0
    proxy.capacity = Units(read=14, write=3)
    for number in range(48):
        if number % 16 == 0:
            proxy.next_second()
            # Lanes are drawn at random. With room for one record in each, some are sure to be lost.
            proxy.taken = {"log#": Units(write=2)}
        tool, count = chance.choice([("read", 4)] * 3 + [("write", 1)])
        ids, before = chance.sample(range(5), count), Counter(shop.versions)
        pauses.clear()

        response = shop.send(tool, *ids)

        assert response.status in (200, 503)
        calls = response.json.get("items", [{"problem": response.json}] * count)
        for id, call in zip(ids, calls, strict=True):
            if "problem" in call:
                refused += 1
                assert (call["problem"]["status"], shop.versions) == (503, before)
            else:
                answered.append(call)
                assert call["result"] == {"version": shop.versions[id]}
        if all(call.get("cache", {}).get("status") == "hit" for call in calls):
            assert sum(pauses) <= HIT_SECONDS

    proxy.capacity = Units(read=3000, write=1000)
    missing = {call["id"] for call in answered} - recorded(stack)
    assert refused
    assert "hit" in map(served, answered)
    assert missing
    assert missing <= reported_gaps(caplog)
    # Leases and marks that couldn't be given back lapse by themselves.
    stack.advance(60)
    shop.turn("read", *range(5))
    again = shop.turn("read", *range(5))
    assert [(served(call), call["result"]["version"]) for call in again] == [
        ("hit", shop.versions[id]) for id in range(5)
    ]
