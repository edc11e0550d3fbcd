"""Writes a fixture of a data folder: `pytest tests/integration/stored_formats/record_folder.py`.

Run it once for each new format of the folder. A fixture that has been released is never changed.
"""

import json
import time
from contextlib import closing
from pathlib import Path

from tests.support.data_folders import handlers_on
from toolstash.local.data_folder import FORMAT, DataFolder
from toolstash.store import payloads

SIGNING_KEY = "a signing key that is only in this fixture"
DEFINITION = {
    "secrets": {"signing_key": {}},
    "caches": {"jwt": {"description": "Signed token", "ttl": 3600}},
    "jwts": {"shop": {"cache": "jwt", "algorithm": "HS256", "key": "signing_key"}},
    "tools": {
        "get": {"code": {"source": "return 'got'"}, "reuse": {"ttl": 3600}},
        "held": {"code": {"source": "return 'approved'"}, "approval": True},
    },
}


def test_record(tmp_path, monkeypatch):
    # Lowered, so that the fixture has objects in S3 and stays small.
    monkeypatch.setattr(payloads, "LARGEST_INLINE", 300)
    folder = DataFolder(tmp_path / "data")
    with handlers_on(folder.path) as stack:
        stack.apply(**DEFINITION)
        stack.set_secret("signing_key", SIGNING_KEY)
        folder.keep_admin_key(stack.admin_key)
        key = stack.new_key()
        calls = [stack.call(tool, key=key) for tool in ("get", "get", "held")]
        history = stack.admin("GET", "/calls").json["items"]
    with closing(folder.connect()) as database:
        assert database.execute("SELECT key FROM objects").fetchall()
        sql = [*database.iterdump(), f"PRAGMA user_version = {FORMAT};"]

    fixture = {"now": time.time(), "agent_key": key, "signing_key": SIGNING_KEY, "waiting": calls[-1]["id"]}
    with Path(__file__).with_name("folders").joinpath(f"{FORMAT}.json").open("x") as file:
        file.write(json.dumps(fixture | {"history": history, "sql": sql}, indent=1) + "\n")
