import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.upstream import PATIENCE
from tests.unit.runners.jobs import job_for
from toolstash.definitions import limits
from toolstash.protocol.replies import CallError
from toolstash.rules.outcome import CallFailed
from toolstash.runners import run
from toolstash.runners.code.runner import syntax_error
from toolstash.runners.job import NestedReply


def run_code(source, arguments=None, call=lambda name, given: NestedReply(given), **job):
    nested = {"echo": {"http": {"url": "http://localhost/"}}}
    tool = {"code": {"source": source, "tools": ["echo"]}}
    return run(job_for(tool, arguments, nested=nested, call=call, **job))


@pytest.mark.parametrize(
    "value", [None, False, 0, "", 1.5, 2**53, -(10**30), "é😀\0\n\u2028", {"__proto__": 1}]
)
def test_a_value_survives_arguments_a_nested_call_and_the_result(value):
    outcome = run_code("return await tools.echo(args) // the end", {"x": value})
    assert (repr(outcome.result), outcome.error) == (repr({"x": value}), None)


@pytest.mark.parametrize("length", [300, 600, 5000, 70_000, 900_000])
def test_text_of_any_length_crosses_the_pipe(length):
    source = "const text = 'é' + args.text; console.log(text); return text + (await tools.echo({text})).text"
    assert run_code(source, {"text": "x" * length}).result == ("é" + "x" * length) * 2


def test_big_integers_are_bigints():
    source = "return [typeof args.safe, args.big + 1n]"
    assert run_code(source, {"safe": 2**53 - 1, "big": 2**64}).result == ["number", 2**64 + 1]


def test_no_return_gives_null_and_a_cut_surrogate_is_replaced():
    assert (run_code("").result, run_code("").error) == (None, None)
    assert run_code("return '😀'.slice(0, 1)").result == "\ufffd"


def test_promise_all_runs_calls_side_by_side():
    together = threading.Barrier(5, timeout=PATIENCE)

    def call(name, given):
        together.wait()
        return NestedReply(given["n"])

    assert run_code("return Promise.all([0,1,2,3,4].map(n => tools.echo({n})))", call=call).result == [
        *range(5)
    ]


def test_a_failed_nested_call_can_be_caught_and_otherwise_gives_its_line():
    def call(name, given):
        return NestedReply(error=CallError("http_status", "No.", 401))

    source = "try { await tools.echo() } catch (e) { return [e instanceof Error, e.code, e.status] }"
    assert run_code(source, call=call).result == [True, "http_status", 401]
    assert run_code("\nawait tools.echo()", call=call).error == CallError(
        "code_error", "Error: echo failed: No. (line 2)"
    )


def test_a_fatal_nested_call_cannot_be_caught_and_keeps_the_logs():
    def call(name, given):
        raise CallFailed("needs_approval", "Ask first.")

    outcome = run_code("console.log('before'); try { await tools.echo() } catch {} return 1", call=call)
    assert (outcome.error.code, outcome.logs) == ("needs_approval", ["before"])


def test_hidden_output_arrives_as_null():
    outcome = run_code("return [await tools.echo()]", call=lambda *_: NestedReply("private", hidden=True))
    assert outcome.result == [None]


def test_calls_that_were_not_awaited_are_finished_before_the_result_is_given():
    made = []

    def call(name, given):
        made.append(given["n"])
        return NestedReply("x" * 100_000)

    assert run_code("for (let n = 0; n < 50; n++) tools.echo({n}); return 1", call=call).result == 1
    assert sorted(made) == [*range(50)]


def test_logs_are_readable_and_bounded():
    source = (
        "console.log('a', {b: 1n}, undefined); for (let i = 0; i < 999; i++) console.warn('x'.repeat(9999))"
    )
    logs = run_code(source).logs
    assert (logs[0], logs[-1]) == ('a {"b":1} undefined', "[later lines were dropped]")
    assert (len(logs), len(logs[1])) == (201, 1001)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("const a = {};\n\nreturn a.b.c;", "TypeError: cannot read property 'c' of undefined (line 3)"),
        ("function f() {\n  throw new Error('no');\n}\nawait tools.echo();\nf();", "Error: no (line 2)"),
        ("throw {why: 1}", '{"why":1}'),
        ("await tools.echo(5)", "must be a JSON object"),
        ("const a = []; a.push(a); return a", "circular"),
        ("let a = []; for (let i = 0; i < 300; i++) a = [a]; return a", "levels deep"),
        ("await new Promise(() => {})", "never settle"),
        ("const f = () => f() + 1; f()", "stack"),
        ("const a = []; for (;;) a.push({})", "out of memory"),
        ("await import('os')", "could not load"),
    ],
)
def test_an_error_says_what_went_wrong(source, message):
    error = run_code(source).error
    assert error.code == "code_error"
    assert message in error.message


def test_the_engine_starts_where_it_is_not_in_site_packages(monkeypatch):
    """As in a Lambda layer, which is on the parent's path alone."""
    monkeypatch.setattr(sys, "executable", str(Path(sys.executable).resolve()))
    assert run_code("return 1").result == 1


def test_the_code_has_no_way_out():
    names = ["fetch", "require", "process", "std", "os", "sendLine", "print"]
    assert run_code("return args.names.filter(name => name in globalThis)", {"names": names}).result == []


@pytest.mark.parametrize(
    "source",
    [
        "for (;;) {}",
        "for (;;) await null",
        "for (;;) { new Promise(() => { for (;;) {} }) }",
        "Array.prototype.reverse.call({length: 2 ** 53 - 1})",
        "const a = []; for (;;) a.push(new Array(1e6).fill(1))",
        "for (;;) console.log(1)",
        "for (;;) tools.echo()",
    ],
)
def test_runaway_code_fails_in_time(source):
    began = time.monotonic()
    outcome = run_code(f"console.log('begun'); {source}", seconds=1)
    assert outcome.error.code in ("timeout", "code_error", "nested_limit")
    assert outcome.logs[0] == "begun"
    assert time.monotonic() - began < 3


@pytest.mark.parametrize("extra", [0, 1])
def test_a_result_past_the_limit_is_cut(extra):
    outcome = run_code(f"return 'x'.repeat({limits.RESULT_BYTES - 2 + extra})")
    assert (outcome.error, outcome.oversized) == (None, bool(extra))


@pytest.mark.parametrize(
    "source", ["", "for (;;) {}", "return await tools.a() // }", "return `}%s`", "throw 1"]
)
def test_good_source_passes_the_check_without_running(source):
    assert syntax_error(source) is None


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("let a;\nlet b = ;\nreturn a", 2),
        ("if (a) {\nreturn 1\n", 2),
        ("\n'\0'", 2),
        ("return “a”", 1),
        ("}); for (;;) {} (function () {", 1),
        ("} for (;;) {} {", 1),
        ("}, g() {", 1),
        ("} + function () {", 1),
    ],
)
def test_bad_source_is_refused_with_its_line(source, line):
    assert syntax_error(source).endswith(f"(line {line})")
