"""What the soak changes inside the handlers' processes: their clocks, their cost, and a planted fault."""

import gc
import json
import os
import random
from importlib import import_module
from pathlib import Path

from botocore import auth

from tests.soak.clock import Clock
from tests.soak.plants import PLANTS

_FOLDER = "SOAK_FOLDER"
_HERE = Path(__file__).parent
# Each process would import these again after every kill.
_IMPORTED_ON_FIRST_USE = (
    "api.mcp.agent",
    "rules.statements.graphql",
    "rules.statements.sql",
    "runners.ai.openai",
    "runners.ai.runner",
    "runners.lambda_",
    "runners.mcp.stdio",
    "services.auth.sign_in",
    "services.calls.finding",
    "services.calls.prefetching",
    "services.connections.manage",
    "services.connections.tokens",
    "services.pipeline.large_results",
    "services.reading",
)


def environment(folder):
    """The variables under which a local server's processes take their settings from that folder."""
    paths = (str(_HERE / "site"), str(_HERE.parents[1]), os.environ.get("PYTHONPATH"))
    return {_FOLDER: str(folder), "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def configure(folder, skew, plant):
    """For the processes that start from now on."""
    (folder / "next.json").write_text(json.dumps([skew, plant]))
    (folder / "next.json").replace(folder / "settings.json")


def prepare_template():
    folder = Path(os.environ[_FOLDER])
    _spare_cpu()

    def prepare_instance():
        skew, plant = json.loads((folder / "settings.json").read_text())
        # Each is as far ahead or behind as it may be, since that is where a margin fails.
        Clock(folder).take_over(random.choice([-skew / 2, skew / 2]))
        if plant:
            PLANTS[plant].patch().start()

    os.register_at_fork(after_in_child=prepare_instance)


def _spare_cpu():
    for module in _IMPORTED_ON_FIRST_USE:
        import_module(f"toolstash.{module}")
    gc.set_threshold(50_000)
    # Nobody checks a signature, and the emulator reads only which service it is for.
    auth.SigV4Auth.add_auth = _name_the_service


def _name_the_service(signer, request):
    request.headers["Authorization"] = f"/{signer._service_name}/aws4_request"
