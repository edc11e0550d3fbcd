"""Runs the agent frameworks' examples in the manual, against the local gateway and a scripted model."""

import json
import subprocess
from pathlib import Path

import pytest

import toolstash
from tests.support.environments import install_group
from tests.support.local import TOOLSTASH
from tests.support.manual import blocks, page
from tests.support.mcp_servers import install_node_peers
from tests.support.models import OpenAi, calls
from toolstash.testing import local_gateway

VERCEL_AI = Path(__file__).parents[1] / "support/vercel_ai"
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


def environment_for(gateway, model, key):
    return {
        "TOOLSTASH_URL": gateway.url,
        "TOOLSTASH_KEY": key.key,
        "MODEL": "model-1",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "testing",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
        # Pydantic AI and FastMCP would otherwise ask their makers for the latest version.
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "DO_NOT_TRACK": "1",
        "OTEL_SDK_DISABLED": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def command_for(framework):
    if framework == "Vercel AI SDK":
        node = install_node_peers(VERCEL_AI)
        return [node, "--input-type=module", "--eval", example("mcp.md", framework, "js")]
    group = "mcp2-frameworks" if framework in ("Pydantic AI", "Strands") else "frameworks"
    return [install_group(group), "-c", example("mcp.md", framework, "python")]


@pytest.mark.parametrize(
    "framework", ["OpenAI Agents SDK", "LangChain", "Pydantic AI", "Strands", "Vercel AI SDK"]
)
def test_two_people_each_finish_two_turns_and_share_nothing(gateway, model, framework):
    environment = environment_for(gateway, model, gateway.admin.create_key("shop", person="*"))
    run = subprocess.run(
        command_for(framework), cwd=VERCEL_AI, env=environment, capture_output=True, text=True
    )

    assert run.returncode == 0, run.stderr
    answers = [(line.split()[0], "36" in line, "Reused result" in line) for line in run.stdout.splitlines()]
    tells_of_hits = framework != "Pydantic AI"
    assert answers == [(person, True, is_told) for person in PEOPLE for is_told in (False, tells_of_hits)]
    made = gateway.admin.request("GET", "/agents/shop/calls").json()["items"]
    assert [call["cache"]["status"] for call in reversed(made)] == ["miss", "hit"] * 2
    offered = {tool["function"]["name"]: tool["function"] for tool in model.requests[0].json["tools"]}
    assert offered["quote"]["parameters"]["properties"].keys() == {"seats", "_refresh"}
    for person in PEOPLE:
        context = gateway.client(person=person, conversation="chat-1").context()
        assert context.text.count('result: {"total":36}') == 1


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The folder that docs/functions.md has its reader make, and its gateway."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "shop_tools.py").write_text(example("functions.md", "Decorate, import, run", "python"))
    _, *importing = example("functions.md", "Decorate, import, run", "sh").splitlines()[0].split()
    subprocess.run([*TOOLSTASH, *importing], cwd=folder, check=True)
    with local_gateway(folder / "agent.yaml") as running:
        yield folder, running


@pytest.mark.parametrize("framework", ["OpenAI Agents SDK", "LangChain"])
def test_decorated_functions_are_tools_of_a_framework(python, shop, framework):
    folder, gateway = shop
    key = gateway.admin.create_key("shop", account=framework, person="*", can=["call", "run"])
    get, cancel = (calls((tool, {"order_id": "A1"})) for tool in ("get_order", "cancel_order"))
    with OpenAi() as model:
        model.script(get, get, cancel, get, lambda request: request.json["messages"][-1]["content"])
        source = {"PYTHONPATH": str(Path(toolstash.__file__).parents[1])}
        command = [python, "-c", example("functions.md", framework, "python")]
        environment = environment_for(gateway, model, key) | source
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    *runs, answer = run.stdout.splitlines()
    assert (runs, "cancelled" in answer) == (["Looking up A1"] * 2, True)
    offered = model.requests[0].json["tools"][0]["function"]
    assert (offered["name"], offered["description"]) == ("get_order", "Look up one order.")
    assert offered["parameters"]["required"] == ["order_id"]
    made = gateway.admin.request(
        "GET", "/agents/shop/calls", params={"account": framework, "person": "user-1"}
    )
    assert [call["cache"]["status"] for call in made.json()["items"]] == ["miss", "bypass", "hit", "miss"]
