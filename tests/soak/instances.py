"""What the soak changes inside the handlers' processes: each one's clock, and a planted fault if any."""

import json
import os
import random
from pathlib import Path

from tests.soak.clock import Clock
from tests.soak.plants import PLANTS

_FOLDER = "SOAK_FOLDER"
_HERE = Path(__file__).parent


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

    def prepare_instance():
        skew, plant = json.loads((folder / "settings.json").read_text())
        # Each is as far ahead or behind as it may be, since that is where a margin fails.
        Clock(folder).take_over(random.choice([-skew / 2, skew / 2]))
        if plant:
            PLANTS[plant].sow()

    os.register_at_fork(after_in_child=prepare_instance)
