"""The model of the `ai` tools. It hands their arguments to its one tool, and repeats what that gave."""

from tests.support.models import calls
from tests.support.upstream import Reply


def call_the_tool(request):
    body = request.json
    return calls((body["tools"][0]["function"]["name"], body["messages"][-1]["content"]))


def repeat_its_result(request):
    said = request.json["messages"][-1]["content"]
    return Reply(request.body, 400) if said.startswith('{"error"') else said.partition("\n")[0]
