"""Runs the agent frameworks' examples in docs/mcp.md, against the local gateway and a scripted model."""

import json
import subprocess

import pytest

from tests.support.environments import install_group
from tests.support.manual import blocks, page
from tests.support.models import OpenAi, calls
from toolstash.testing import local_gateway

PEOPLE = ("user-1", "user-2")

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def python():
    # The frameworks pin another major version of `mcp` than the other tests use.
    return install_group("frameworks")


def example(name, heading, language):
    return blocks(page(name).split(f"# {heading}\n")[1], language)[0]


@pytest.fixture
def gateway(tmp_path):
    (tmp_path / "agent.yaml").write_text(example("local.md", "Running locally", "yaml"))
    with local_gateway(tmp_path / "agent.yaml") as running:
        yield running


@pytest.fixture
def model():
    def repeat_the_result(request):
        return json.dumps(request.json["messages"][-1]["content"])

    with OpenAi() as server:
        server.script(*[calls(("quote", {"seats": 3})), repeat_the_result] * 2)
        yield server


@pytest.mark.parametrize("framework", ["OpenAI Agents SDK", "LangChain"])
def test_two_people_each_finish_two_turns_and_share_nothing(python, gateway, model, framework):
    environment = {
        "TOOLSTASH_URL": gateway.url,
        "TOOLSTASH_KEY": gateway.admin.create_key("shop", person="*").key,
        "MODEL": "model-1",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "testing",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }
    command = [python, "-c", example("mcp.md", framework, "python")]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    answers = [(line.split()[0], "36" in line, "Reused result" in line) for line in run.stdout.splitlines()]
    assert answers == [(person, True, is_hit) for person in PEOPLE for is_hit in (False, True)]
    offered = {tool["function"]["name"]: tool["function"] for tool in model.requests[0].json["tools"]}
    assert offered["quote"]["parameters"]["properties"].keys() == {"seats", "_refresh"}
    for person in PEOPLE:
        context = gateway.client(person=person, conversation="chat-1").context()
        assert context.text.count('result: {"total":36}') == 1
