"""An MCP server on stdio that misbehaves on request. Run it as a script; its argument says how it begins."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODERN = "2026-07-28"
SLEEPER = [sys.executable, "-c", "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(300)"]
COMMAND = [sys.executable, "-I", "-S", __file__]
BLOCKS = [
    {"type": "text", "text": '{"a": 1}'},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    {"type": "resource", "resource": {"uri": "a:b", "blob": "AAAA", "mimeType": "application/pdf"}},
]
# For the argument `say`, a line in hex that is sent before the answer. "ID" stands for the request's.
MESSAGES = [
    {"jsonrpc": "2.0", "id": "ID", "result": {"content": BLOCKS, "structuredContent": {"a": 1}}},
    {"jsonrpc": "2.0", "id": "ID", "result": {"content": BLOCKS[1:2], "isError": False}},
    {"jsonrpc": "2.0", "id": "ID", "error": {"code": -32602, "message": "No.", "data": {"a": 1}}},
    {"jsonrpc": "2.0", "id": 0, "method": "ping", "params": {}},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def misbehave(how, pids):
    """`pids` is a file for the IDs of this process and of those that it starts."""
    started = [os.getpid()]
    if "fork" in how:
        started.append(subprocess.Popen(SLEEPER, start_new_session="daemon" in how).pid)
    if pids:
        Path(pids).write_text(json.dumps(started))
    if "complain" in how:
        print(f"No access with {os.environ.get('TOKEN')}", file=sys.stderr, flush=True)
    if "junk" in how:
        sys.stdout.buffer.write(b'Starting up\n\xff\xfe\n[1]\n{"level": "info"}\n\n')
        send(id=7, result={"content": []})
        send(method="notifications/message", params={})
    if "loud" in how:
        sys.stderr.write("x" * 3_000_000)
    if "ask" in how:
        send(id=0, method="roots/list")
        assert json.loads(input()) | {"error": 1} == {"jsonrpc": "2.0", "id": 0, "error": 1}
    if "exit" in how:
        os._exit(3)
    if "hang" in how:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(300)
    while "flood" in how:
        print("x" * 1000, file=sys.stderr)
    while "babble" in how:
        print("x" * 1000)
    while "endless" in how:
        sys.stdout.write("x" * 100_000)


def serve(era):
    runs, has_begun = 0, False
    for line in sys.stdin:
        request = json.loads(line)
        if "method" not in request:
            continue
        method, params = request["method"], request.get("params", {})
        has_begun |= MODERN in params.get("_meta", {}).values() and era == "modern"
        if method == "initialize" and era == "legacy":
            send(id=request["id"], result={"protocolVersion": "2025-06-18", "capabilities": {}})
        elif method == "notifications/initialized":
            has_begun = True
        elif not has_begun or method == "initialize":
            send(id=request["id"], error={"code": -32601, "message": f"Not in the {era} era."})
        elif method == "server/discover":
            send(id=request["id"], result={"supportedVersions": [MODERN]})
        elif method == "tools/list":
            tool = {"name": "get_state", "inputSchema": {}, "annotations": {"readOnlyHint": True}}
            send(id=request["id"], result={"tools": [tool]})
        else:
            arguments, runs = params["arguments"], runs + 1
            misbehave(arguments.get("how", ""), arguments.get("pids"))
            if "say" in arguments:
                line = bytes.fromhex(arguments["say"]).replace(b'"ID"', json.dumps(request["id"]).encode())
                sys.stdout.buffer.write(line + b"\n")
            state = {"run": runs, "pid": os.getpid(), "env": dict(os.environ), "arguments": arguments}
            state |= {"argv": sys.argv[1:], "cwd": str(Path.cwd())}
            if "padding" in arguments:
                state["padding"] = arguments.get("filling", "a") * arguments["padding"]
            send(id=request["id"], result={"content": [], "structuredContent": state})


if __name__ == "__main__":
    if sys.argv[1] == "broken":
        misbehave("complain exit", None)
    serve(sys.argv[1])
