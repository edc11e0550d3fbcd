"""toolstash as its commands set it up: an import, and then advice."""

import json
import os
import subprocess

from tests.benchmarks.contenders import AGENT, Toolstash
from tests.support.local import TOOLSTASH
from tests.support.stack import http_event
from tests.support.upstream import Reply, Upstream
from toolstash.definitions.files import read_agent_file


def import_api(task, folder):
    """Writes the agent file in a new folder, and returns its whole definition."""
    folder.mkdir()
    (folder / "openapi.json").write_text(json.dumps(task.document))
    _run(folder, "import", "openapi", "openapi.json", "--as", AGENT, "--url", task.url)
    return read_agent_file(folder / "agent.yaml").document


def deploy(bench, task, folder, definition):
    gateway = Toolstash(bench, **definition)
    if task.token:
        _run_against(gateway, folder, "secrets", "set", f"{AGENT}_token", "--agent", AGENT, input=task.token)
    return gateway


def take_advice(gateway, folder):
    _run_against(gateway, folder, "advise", "--write")
    _run_against(gateway, folder, "apply", "--force")


def _run_against(gateway, folder, *words, input=None):
    with gateway.start_admin() as admin, Upstream() as front:

        def relay(request):
            answer = admin.invoke(http_event(request.method, request.target, request.headers, request.body))
            return Reply(answer.json, answer.reply["statusCode"], answer.reply["headers"])

        front.on("/", relay)
        _run(folder, *words, input=input, TOOLSTASH_URL=front.url, TOOLSTASH_KEY=gateway.admin_key)


def _run(folder, *words, input=None, **variables):
    # The command remembers what it applied, and must not do so in the user's own folder.
    variables |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(folder))
    ran = subprocess.run(
        [*TOOLSTASH, *words],
        cwd=folder,
        env=os.environ | variables,
        input=input,
        capture_output=True,
        text=True,
        check=False,
    )
    if ran.returncode:
        raise RuntimeError(f"toolstash {words[0]} failed: {ran.stderr}")
