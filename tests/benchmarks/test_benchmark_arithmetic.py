"""The benchmark's own sums, on figures that can be checked by hand."""

import json

from tests.benchmarks import replay
from tests.benchmarks.gain.airline import AirlineSupport
from tests.benchmarks.gain.models import Model
from tests.benchmarks.orders import KB, order, result_for
from tests.benchmarks.partitions import busiest
from tests.benchmarks.prices import Units, item_size, writing
from tests.benchmarks.rows import compared
from tests.benchmarks.wire import reads
from toolstash.definitions.jsontext import encode
from toolstash.store.payloads import pack


def key(partition):
    return {"pk": {"S": partition}}


def of_size(partition, size):
    return key(partition) | {"v": {"S": "x" * (size - 3 - len(partition))}}


def test_an_item_counts_names_and_raw_bytes():
    item = {"pk": {"S": "é"}, "b": {"B": "AAAA"}, "n": {"N": "12300"}, "m": {"M": {"k": {"SS": ["a", "bc"]}}}}

    assert item_size(item) == (2 + 2) + (1 + 3) + (1 + 3) + (1 + 3 + 1 + 1 + 3)


def test_each_item_of_a_batch_is_rounded_up_and_a_missing_one_is_billed():
    asked = {"RequestItems": {"t": {"Keys": [key("a"), key("b"), key("c")], "ConsistentRead": True}}}
    found = {"Responses": {"t": [of_size("b", 4097), of_size("a", 4096)]}}

    billed = dict(reads("BatchGetItem", asked, found))
    assert billed == {"a": Units(read=1), "b": Units(read=2), "c": Units(read=1)}
    assert [*reads("GetItem", {"Key": key("a")}, {"Item": of_size("a", 4097)})] == [("a", Units(read=1))]


def test_a_write_is_billed_by_the_larger_of_the_old_item_and_the_new():
    assert [writing(*sizes).write for sizes in [(0, 0), (0, 1024), (0, 1025), (3000, 10)]] == [1, 1, 2, 3]
    assert (Units(read=5) + writing(0, 400)).dollars_per_million == 1.25


def test_the_busiest_key_of_each_kind_is_scaled_and_the_lanes_share_evenly():
    units = {
        "stamp#a": Units(read=3, write=1),
        "stamp#b": Units(read=1, write=2),
        "log#agent#0": Units(write=7),
        "log#agent#2": Units(write=1),
    }

    assert busiest(units, scale=10) == {
        "a lane of the history": Units(write=20),
        "the busiest stamp": Units(read=30, write=20),
    }


def test_a_figure_over_its_target_misses_it():
    assert [compared("", [ours, 1], "{}", at_most=2).met for ours in (2, 2.001)] == [True, False]


def test_the_result_has_the_size_that_it_is_said_to_and_compresses_poorly():
    result = result_for(order("A", 50 * KB))

    assert len(encode(result)) == 50 * KB
    assert len(pack(result)) > 0.74 * 50 * KB


def test_the_replay_tells_right_hits_from_wrong_ones(tmp_path):
    def call(tool, seat="1A", **fields):
        defaults = {"run": "a", "person": "user-1", "writes": tool == "move", "error": False, "local": False}
        return defaults | {"tool": tool, "arguments": {"seat": seat}} | fields

    calls = [
        call("look"),
        call("think", local=True),
        call("move", error=True),
        call("move", seat="2B"),
        call("move", run="b"),
        call("look"),  # None of those changed its record.
        call("move", person="user-2"),
        call("look"),  # That one did.
        call("look", person="user-2"),
        call("profile"),
        call("move", seat="2B"),
        call("profile"),  # Changed through the scope's person.
    ]
    mine = "user:${scope:person}"
    records = {"look": ["seat:{seat}"], "profile": [mine], "move": ["seat:{seat}", mine]}
    (tmp_path / replay.CALLS_FILE).write_text("\n".join(map(json.dumps, calls)))
    (tmp_path / replay.RECORDS_FILE).write_text(json.dumps(records))
    trace = replay.Trace.load(tmp_path)

    def ttl_cache(key_fields):
        kept = {}

        def answer(call, airline):
            key = json.dumps([call[name] for name in ("run", "tool", "arguments", *key_fields)])
            if call["writes"] or key not in kept:
                kept[key] = airline.run(call)
            return kept[key]

        return answer

    assert replay.score(trace, lambda call, airline: airline.run(call)) == replay.Score(hits=0, wrong=0)
    assert replay.score(trace, ttl_cache(["person"])) == replay.Score(hits=3, wrong=2)
    assert replay.score(trace, ttl_cache([])) == replay.Score(hits=4, wrong=3)
    assert replay.most_right_hits(trace) == 1


def test_a_model_reads_its_list_and_all_results_so_far_on_each_turn_and_knows_an_old_answer(upstream):
    def call(tool):
        who = {"run": "a", "person": "user-1", "conversation": "talk"}
        return who | {"tool": tool, "arguments": {}, "result": "x", "writes": tool == "move", "error": False}

    tools = ["get_user_details", "get_user_details", "move", "get_user_details"]
    trace = replay.Trace([*map(call, tools)], {tool: ["user"] for tool in tools})
    task, kept = AirlineSupport(trace, upstream), {}

    class Forgetful(Model):
        def _send(self, tool, arguments):
            if tool not in kept:
                kept[tool] = super()._send(tool, arguments)
            return kept[tool]

    direct, cached = (each(task, ["list"]).play(task.conversations(trace)) for each in (Model, Forgetful))

    counts = ("wrong", "ready", "read_runs", "upstream")
    assert [[each[name] for name in counts] for each in (direct, cached)] == [[0, 0, 3, 4], [1, 1, 1, 2]]
    read, write, listed = len('{"data":"x","version":"12345678"}'), len('{"data":"x"}'), len('["list"]')
    assert direct["result_chars"] == 3 * read + write
    assert direct["read_chars"] == 5 * listed + (4 + 3 + 1) * read + 2 * write
