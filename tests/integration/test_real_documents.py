"""Real APIs' documents are imported whole, and a library that others wrote judges what the tools send.

The documents are in ../shared/openapi beside the checkout, but for Gitea's, which Gitea serves. A sample of
each one's operations is called; OPENAPI_SAMPLE=500 calls them all.
"""

import base64
import json
import os
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.environments import ROOT, install_group
from tests.support.sample_arguments import sample_arguments
from tests.support.terminal import Terminal
from toolstash.definitions.files import read_agent_file
from toolstash.importers.documents import parse_document

DOCUMENTS = ROOT.parent / "shared" / "openapi"
JUDGE = ROOT / "tests" / "support" / "openapi_judge.py"
SAMPLE = int(os.environ.get("OPENAPI_SAMPLE", 15))
BEYOND_JUDGING = {
    # The document allows no value: an empty enum, or a UUID of 24 characters.
    "get_guild_join_requests",
    "action_guild_join_request",
    "createConversation",
    "convertVisitor",
    # openapi-core can't read an exploded oneOf in a query, nor a list of types in multipart.
    "lisDataEvents",
    "create_guild_sticker",
    # The sample would need distinct items.
    "bulk_delete_messages",
}


@pytest.fixture(scope="module")
def judges_python():
    return install_group("openapi-validators", "--compile-bytecode")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, handler_environment):
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    # A terminal begins without the variables that the handlers need.
    for variable, value in handler_environment.items():
        monkeypatch.setenv(variable, value)
    return terminal


def path_of(name, request):
    if name == "gitea":
        Path(name).write_bytes(
            httpx.get(request.getfixturevalue("gitea").swagger_url, trust_env=False).content
        )
        return Path(name)
    if not (DOCUMENTS / name).exists():
        pytest.skip(f"needs {name} in ../shared/openapi")
    return DOCUMENTS / name


@pytest.mark.parametrize(
    "name", ["petstore.yaml", "netlify.yaml", "slack.json", "intercom.yaml", "discord.json", "gitea"]
)
def test_every_operation_is_imported_and_sends_what_the_document_says(name, request, run, stack, upstream):
    path = path_of(name, request)
    document = parse_document(path.read_bytes())
    methods = [key for item in document["paths"].values() for key in item if key != "parameters"]
    report = run(f"import openapi {path} --as api --url {upstream.url} --reuse 60 --json").json
    assert (len(report["imported"]), report["skipped"]) == (len(methods), [])
    run("check --strict")

    whole = read_agent_file("agent.yaml").document
    assert list(whole["upstreams"]) == ["api"]
    names = [each for each in whole["tools"] if each not in BEYOND_JUDGING]
    tools = {each: whole["tools"][each] for each in names[:: max(len(names) // SAMPLE, 1)]}
    stack.apply(**whole | {"agent": stack.agent, "tools": tools})
    for secret in whole["secrets"]:
        stack.set_secret(secret, f"the-value-of-{secret}")
    requests = {}
    for each, tool in tools.items():
        call = stack.call(each, sample_arguments(tool["parameters"]) if "parameters" in tool else {})
        assert call["status"] == "succeeded", (each, call["error"])
        seen = upstream.requests[-1]
        body = base64.b64encode(seen.body).decode()
        requests[each] = vars(seen) | {"headers": dict(seen.headers), "body": body}
    requests["a wrong one"] = requests[each] | {"target": "/nowhere"}

    case = json.dumps({"document": document, "requests": requests})
    command = [request.getfixturevalue("judges_python"), "-P", JUDGE]
    faults = json.loads(subprocess.check_output(command, input=case, text=True))
    assert faults.pop("a wrong one")
    assert faults == {}


def test_a_document_whose_operations_are_all_in_other_files_is_refused(request, run):
    refusal = run(f"import openapi {path_of('digitalocean-root.yaml', request)} --as api", code=1).err
    assert "all in other files" in refusal
    assert not Path("agent.yaml").exists()
