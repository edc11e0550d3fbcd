"""The CPU time of each feature through each interface that offers it, at three sizes. None has a target."""

import json
import random
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import yaml
from rich import box
from rich.table import Table

from tests.benchmarks.local_start import multiply_history
from tests.benchmarks.ways import CLIENT, COMMAND, INTERFACES, MCP, REST, as_they_are, given_to, new_rig
from tests.support.oauth_provider import CLIENT_SECRET, Provider, code_in
from tests.support.upstream import Reply
from toolstash.definitions.files import read_agent_file
from toolstash.definitions.yamltext import dump_yaml
from toolstash.local.data_folder import FOLDER_NAME, DataFolder

_KEPT = {"ttl": 3600}
_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
_RUN = ".workbench > .card [type=submit]"


def features(bench, documents):
    """`documents` is a folder of OpenAPI documents, or None."""
    table = Table("CPU, ms", "Sizes", *INTERFACES, box=box.SIMPLE)
    with new_rig(bench) as rig:
        for feature, label, sizes in _inputs(documents):
            print(f"Measuring: {feature.__name__}", file=sys.stderr)
            rows = defaultdict(list)
            for size in sizes:
                for work, figures in feature(rig, size):
                    rows[work].append(figures)
            for work, by_size in rows.items():
                cells = ([f"{each[name]:.0f}" for each in by_size if name in each] for name in INTERFACES)
                table.add_row(work, label, *map(" / ".join, cells))
    return table


def _inputs(documents):
    yield previews, "35 KB, 350 KB, 3.5 MB", (35_000, 350_000, 3_500_000)
    yield many_tools, "5, 50, 500 tools", map(_made_document, (4, 49, 499))
    if documents:
        paths = sorted([*documents.glob("*.json"), *documents.glob("*.yaml")], key=lambda p: p.stat().st_size)
        chosen = [paths[0], paths[len(paths) // 2], paths[-1]]
        yield many_tools, ", ".join(path.stem for path in chosen), [path.read_text() for path in chosen]
    yield prefetching, "10, 2,000, 20,000 items", (10, 2_000, 20_000)
    yield stdio, "1 KB, 90 KB, 900 KB", (10, 900, 9_000)
    yield statements, "0.2, 2, 19 KB", (200, 2_000, 19_000)
    yield connections, "1, 5, 50 upstreams", (1, 5, 50)
    yield approvals, "1 KB, 90 KB, 900 KB", (10, 900, 9_000)
    yield history, "100, 1,000, 10,000 calls", (100, 1_000, 10_000)


def previews(rig, size):
    chance = random.Random(size)
    vectors = [[chance.random() for _ in range(50)] for _ in range(size // 1_050)]
    shapes = {
        "records": (_records(size // 100), "[?contains(title, '77')].id"),
        "vectors as text": (json.dumps(vectors), "[3]"),
        "pixels": ([[chance.randrange(256) for _ in range(100)] for _ in range(size // 460)], "[*][0]"),
    }
    tools = {"fetch": rig.tool("fetch", {"shape": {"type": "string"}}, reuse=_KEPT)}
    rig.apply({"tools": tools, "for_models": {"result_chars": 20_000}})
    for shape, (result, select) in shapes.items():
        is_text = isinstance(result, str)
        rig.backend.on(
            "/fetch", Reply(result.encode(), headers={"Content-Type": "text/plain"}) if is_text else result
        )
        call = {"id": rig.client.call("fetch", {"shape": shape}).id}
        ways = rig.calls("fetch", {"shape": shape}) | _try_it(rig, "fetch", shape=shape)
        yield f"Preview of a hit: {shape}", rig.timed(ways, "Preview only", requests=0)
        readings = {"select": select, "find": "4242"} | ({"offset": size // 2} if shape == "records" else {})
        for name, value in readings.items():
            ways = rig.calls("read_result", call | {name: value})
            # The interfaces differ in nothing that a shape could change.
            ways = ways if shape == "records" else {REST: ways[REST]}
            yield f"  {name} in {shape}", rig.timed(ways, "next_offset")


def many_tools(rig, document):
    folder = Path(mkdtemp(dir=rig.folder))
    (folder / "api.yaml").write_text(document)
    rig.command("import", "openapi", "api.yaml", "--as", "api", "--url", rig.backend.url, folder=folder)
    own = {"ping": rig.tool("ping", {}, reuse=_KEPT), "*": {"timeout": 9}, "*[es]*": {"cost": 0.001}}
    written = {"agent": "api", "include": ["api.tools.yaml"], "for_models": {"tools": "search"}, "tools": own}
    (folder / "agent.yaml").write_text(
        dump_yaml(yaml.safe_load((folder / "agent.yaml").read_text()) | written)
    )
    rig.apply(read_agent_file(folder / "agent.yaml").document)
    rig.client.call("ping")
    query = {"query": "please list all of the messages or orders that this user has"}
    yield "find_tools", rig.timed(rig.calls("find_tools", query), "inputSchema")
    for name in ("call_read_tool", "call_tool"):
        yield (
            f"{name}, a hit",
            rig.timed(rig.calls(name, {"tool": "ping", "arguments": {}}), "run", requests=0),
        )
    first_call = {CLIENT: lambda client: client.call("ping").cache.status}
    yield "A new client's first hit", rig.timed(given_to(first_call, rig.gateway.client), "hit")
    for words in (["check"], ["sync", "--check"]):
        act = partial(rig.command, *words, folder=folder)
        yield f"{words[0]}, with globs", rig.timed(as_they_are({COMMAND: act}), "exit 0")


def prefetching(rig, items):
    rule = {"tool": "item", "arguments": "result[?id >= `0`].{id: id}", "with": "{n: arguments.n}", "max": 5}
    tools = {
        "items": rig.tool("list", {"n": {"type": "string"}}, read_only=True, prefetch=[rule]),
        "item": rig.tool("item", {"id": {}, "n": {}}, reuse=_KEPT),
    }
    rig.backend.on("/list", json.dumps(_records(items)).encode())
    rig.apply({"tools": tools, "for_models": {"result_chars": 20_000}})
    ways = rig.calls("items", lambda: {"n": f"n{next(rig.numbers)}"})
    yield "A run, and its five prefetches", rig.timed(ways, "Order", requests=6)
    acts = {
        REST: partial(rig.admin, "POST", "/tools/items/prefetch/preview", {"rule": rule}),
        MCP: partial(rig.builder, "preview_prefetch", tool="items", rule=rule),
    }
    ways = as_they_are(acts) | rig.click(
        "tools/items",
        "div:has(+ [role=status]) > .button.small",
        "[role=status] .plain-list",
        lambda page: page.click("summary:has-text('Fetch ahead')"),
    )
    yield "A rule's preview", rig.timed(ways, "problem")


def stdio(rig, records):
    parameters = {"type": "object", "properties": {"n": {}, "rows": {}}}
    rig.apply(
        {"tools": {"echo": {"mcp": {"server": "main", "tool": "it"}, "parameters": parameters, "reuse": {}}}}
    )
    rows = _records(records)
    yield (
        "A stdio server's echo",
        rig.timed(rig.calls("echo", lambda: {"n": next(rig.numbers), "rows": rows}), "pid"),
    )


def statements(rig, size):
    """Each text is new, so each is judged, and each call is a miss."""
    texts = {
        "sql": ("SELECT id FROM orders WHERE id = {}", " OR (total > 9 AND state IN ('a', 'b'))", ""),
        "graphql": ("{{ a{}: id", ' orders(first: 5, state: "paid") { id total }', " }"),
        "when": ("GET /orders/{}", "/lines", ""),
    }
    rules = {"sql": {"sql": "q"}, "graphql": {"graphql": "q"}, "when": {"when": "starts_with(q, 'GET')"}}
    q = {"q": {"type": "string"}}
    rig.apply({"tools": {name: rig.tool(name, q, read_only=rule, reuse={}) for name, rule in rules.items()}})
    for name, (start, part, end) in texts.items():
        rest = part * (size // len(part)) + end

        def arguments(start=start, rest=rest):
            return {"q": start.format(next(rig.numbers)) + rest}

        if rig.client.call(name, arguments()).cache.status != "miss":
            raise RuntimeError(f"The {name} statement was not taken for a read.")
        yield f"A read by `{name}`, a miss", rig.timed(rig.calls(name, arguments), "run", requests=1)


def connections(rig, count):
    provider = Provider(rig.backend)
    upstreams = {f"u{n}": {"url": provider.url, "oauth": provider.settings()} for n in range(count)}
    n = {"type": "object", "properties": {"n": {}}}
    tools = {
        name: {"http": {"upstream": name, "url": "/api"}, "parameters": n, "reuse": _KEPT}
        for name in upstreams
    }
    rig.apply({"secrets": {"app": {}}, "upstreams": upstreams, "tools": tools}, {"app": CLIENT_SECRET})

    def new_code(upstream="u0"):
        asked = rig.http.get(rig.client.connect(upstream)).headers["location"]
        return code_in(rig.http.get(provider.consent(asked, "ann")).text)

    for upstream in upstreams:
        rig.client.confirm_connection(upstream, new_code(upstream))
    links = {
        REST: partial(rig.rest, "POST", "/connections/u0"),
        CLIENT: partial(rig.client.connect, "u0"),
        COMMAND: partial(rig.command, "connect", "u0", "--no-open"),
    }
    in_console = rig.click("connections", "[aria-label='Reconnect u0']", "dialog a")
    yield "A connection's link", rig.timed(as_they_are(links) | in_console, "/v1/oauth/")
    confirmations = {
        REST: lambda code: rig.rest("POST", "/connections/u0/confirm", {"code": code}),
        CLIENT: lambda code: rig.client.confirm_connection("u0", code).state,
        COMMAND: lambda code: rig.command("connect", "u0", "--code", code),
    }
    ways = rig.calls("confirm_connection", lambda: {"upstream": "u0", "code": new_code()})
    yield "  confirming it", rig.timed(ways | given_to(confirmations, new_code), "[Cc]onnected")
    lists = {
        REST: partial(rig.rest, "GET", "/connections"),
        CLIENT: lambda: str(rig.client.connections()),
        COMMAND: partial(rig.command, "connections"),
    }
    in_console = rig.click("secrets", "nav [href$=connections]", "td[data-label=State]")
    yield "  listing them", rig.timed(as_they_are(lists) | in_console, "connected")
    yield "  a miss", rig.timed(rig.calls("u0", lambda: {"n": next(rig.numbers)}), "ann", requests=1)
    rig.client.call("u0")
    yield "  a hit", rig.timed(rig.calls("u0", {}), "ann", requests=0)


def approvals(rig, records):
    rig.apply({"tools": {"refund": rig.tool("refund", {"n": {}, "rows": {}}, approval=True)}})
    rows = _records(records)

    def waiting():
        return rig.client.call("refund", {"n": next(rig.numbers), "rows": rows}, wait=0).id

    for verb, ended, runs in (("approve", "succeeded", 1), ("deny", "[Dd]enied", 0)):
        acts = {
            REST: lambda call, verb=verb: rig.admin("POST", f"/calls/{call}/{verb}", {"reason": "Why not."}),
            CLIENT: lambda call, verb=verb: getattr(rig.gateway.admin, verb)(rig.agent, call).status,
            COMMAND: partial(rig.command, verb),
        }

        def open_dialog(page, verb=verb):
            page.evaluate(f"location.hash = '#/{rig.agent}/history/{waiting()}'")
            page.click(f"main button:text-is('{verb.title()}')")

        in_console = rig.click("secrets", "dialog [type=submit]", "main h1", open_dialog)
        yield f"A decision: {verb}", rig.timed(given_to(acts, waiting) | in_console, ended, runs)


def history(rig, calls):
    """The one call of the trace is the newest, so a search finds it and goes on as far as it may."""
    rig.backend.on("/orders", _records(5))
    rig.apply({"tools": {"orders": rig.tool("orders", {"n": {}}, read_only=True)}})
    rig.client.call("orders", {"n": 1})
    multiply_history(DataFolder(rig.folder / FOLDER_NAME), calls)
    traced = {"traceparent": f"00-{_TRACE}-00f067aa0ba902b7-01"}
    rig.http.post(f"/v1/agents/{rig.agent}/tools/orders/calls", json={}, headers=traced).raise_for_status()
    acts = {
        REST: partial(rig.admin, "GET", f"/calls?trace_id={_TRACE}"),
        MCP: partial(rig.builder, "list_calls", trace_id=_TRACE),
        COMMAND: partial(rig.command, "calls", "--trace-id", _TRACE),
    }
    in_console = rig.click(
        f"history?trace_id={_TRACE}",
        "[aria-label=Refresh]",
        "td[data-label=Cache]",
        lambda page: page.wait_for_selector("td[data-label=Cache]"),
    )
    yield "Finding a trace", rig.timed(as_they_are(acts) | in_console, "orders")
    yield "advise", rig.timed(as_they_are({COMMAND: partial(rig.command, "advise")}), "exit 0")


def _try_it(rig, tool, **arguments):
    def fill_in(page):
        for name, value in arguments.items():
            page.get_by_label(f"{name} (optional)").fill(value)
        page.get_by_label("Show what a model would see").check()

    return rig.click(f"tools/{tool}", _RUN, ".try-output pre", fill_in)


def _records(count):
    """Each is about 100 bytes."""
    return [
        {
            "id": n,
            "title": f"Order {n} for Zürich",
            "paid": n % 3 == 0,
            "lines": [{"sku": n * 7, "price": 9.5}],
        }
        for n in range(count)
    ]


def _made_document(operations):
    address = {"type": "object", "properties": {f"line{n}": {"type": "string"} for n in range(6)}}
    fields = {f"field{n}": {"description": f"Part {n} of the order.", "type": "integer"} for n in range(12)}
    schema = {"type": "object", "properties": fields | {"address": {"$ref": "#/components/schemas/address"}}}
    body = {"requestBody": {"content": {"application/json": {"schema": schema}}}}
    paths = {
        f"/kind{n}/orders": {
            "post": {"operationId": f"addOrder{n}", "summary": f"Add orders of kind {n}."} | body
        }
        for n in range(operations)
    }
    info = {"openapi": "3.0.3", "info": {"title": "Made", "version": "1"}}
    return json.dumps(info | {"paths": paths, "components": {"schemas": {"address": address}}})
