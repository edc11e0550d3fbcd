"""How much of real long results reaches a model, and what a preview costs."""

import json
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from tests.benchmarks import project
from tests.benchmarks.contenders import TTL_SECONDS, Toolstash
from tests.benchmarks.rows import Row, compared
from tests.support.gitea import running_gitea
from tests.support.upstream import Reply
from toolstash.protocol.model_text import describe, result_text
from toolstash.protocol.replies import CallReply

RESULT_CHARS, LARGEST_SHARE = 12_000, 0.1
_FOR_MODEL = {"Toolstash-For-Model": "true"}
_HITS = 9


def preview_sizes(bench, documents):
    """`documents` is a folder of JSON and YAML files, or None."""
    with TemporaryDirectory() as folder, running_gitea(Path(folder)) as gitea:
        kinds = _from_gitea(gitea)
    if documents:
        paths = sorted([*documents.glob("*.json"), *documents.glob("*.yaml")])
        kinds["documents"] = [
            json.loads(p.read_bytes()) if p.suffix == ".json" else p.read_text() for p in paths
        ]
    gateway = Toolstash(bench, {"fetch": bench.tool("fetch", {})}, for_models={"result_chars": RESULT_CHARS})
    sizes = {}
    with gateway.start() as instance:
        for kind, results in kinds.items():
            for result in results:
                if (whole := len(result_text(result))) > RESULT_CHARS:
                    bench.backend.on("/fetch", _as_reply(result))
                    reply = instance.invoke(gateway.call("fetch", {}, headers=_FOR_MODEL)).json
                    sizes.setdefault(kind, []).append((len(describe(CallReply.from_json(reply))), whole))
    sizes = {"all": [pair for pairs in sizes.values() for pair in pairs]} | sizes
    for kind, pairs in sizes.items():
        shown, whole = map(sum, zip(*pairs, strict=True))
        measure = f"Shown of {kind}: {len(pairs)} long results, {whole:,} characters"
        yield compared(measure, [shown / whole], "{:.1%}", LARGEST_SHARE)


def preview_cpu(bench):
    records = [
        {"id": n, "title": f"Order {n}", "lines": [{"sku": n * 7, "price": 9.5}]} for n in range(58_000)
    ]
    log = "".join(f"2030-01-01T10:00:00Z INFO request {n} was served in {n % 97} ms\n" for n in range(66_000))
    tools = {"fetch": bench.tool("fetch", {"n": {}}, reuse={"ttl": TTL_SECONDS})}
    plain, previewing = (
        Toolstash(bench, tools),
        Toolstash(bench, tools, for_models={"result_chars": RESULT_CHARS}),
    )
    kinds = {"records": records, "a log": log, "JSON as text": json.dumps(records[:42_000])}
    for kind, result in kinds.items():
        bench.backend.on("/fetch", _as_reply(result))
        (_, whole), (first, preview) = (_cpu_of_hits(gateway, {"n": kind}) for gateway in (plain, previewing))
        measure = f"CPU of a hit's preview of {len(result_text(result)) / 1e6:.1f} MB of {kind}"
        yield Row(measure, [f"{preview:.0f} ms"], f"at most {whole:.0f} ms, as whole", preview <= whole)
        yield Row("  the first on its instance", [f"{first:.0f} ms"])


def _cpu_of_hits(gateway, arguments):
    """Of the first, and the median of the others. They go over MCP, as most results reach a model."""
    params = {"name": "fetch", "arguments": arguments}
    event = gateway.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    with gateway.start() as instance:
        # The miss is a program's, so it draws no preview.
        instance.invoke(gateway.call("fetch", arguments))
        first, *hits = (instance.invoke(event) for _ in range(1 + _HITS))
    if first.json["result"]["_meta"]["toolstash/cache"]["status"] != "hit":
        raise RuntimeError("A repeated call was not a hit.")
    return first.cpu_ms, median(hit.cpu_ms for hit in hits)


def _as_reply(result):
    if isinstance(result, str):
        return Reply(result.encode(), headers={"Content-Type": "text/plain; charset=utf-8"})
    return Reply(
        json.dumps(result, separators=(",", ":")).encode(), headers={"Content-Type": "application/json"}
    )


def _from_gitea(gitea):
    """What Gitea says of this project's repository at 0.2.0, with an issue for each of 100 commits."""
    user, token = gitea.new_user()
    name, commits = project.push_project(gitea, user, token), project.last_commits()
    for commit in commits:
        gitea.request("POST", f"/repos/{name}/issues", project.as_issue(commit), token=token)
    lists = [f"{listed}?limit=50&page={page}" for listed in ("issues", "commits") for page in (1, 2)]
    with httpx.Client(base_url=f"{gitea.api}/repos/{name}/", trust_env=False, timeout=60) as client:

        def get(path):
            return client.get(path).raise_for_status()

        return {
            "Gitea's lists": [get(path).json() for path in (*lists, "git/trees/main?recursive=true")],
            "Gitea's diffs": [get(f"git/commits/{commit}.diff").text for commit in commits],
            "Gitea's files": [get(f"raw/{path}").text for path in project.text_files()],
        }
