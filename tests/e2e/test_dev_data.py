"""`toolstash dev` is stopped, or killed during traffic, and started again."""

import itertools
import os
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.local import TOOLSTASH, descendants, eventually, serving
from toolstash.client import AdminClient, Client

AGENT = """
agent: shop
secrets: {api_key: {}}
tools:
  look:
    http: {url: "URL/look", headers: {X-Key: "${secret:api_key}"}}
    reuse: {ttl: 600}
"""


@pytest.fixture
def dev(tmp_path, upstream):
    (tmp_path / "agent.yaml").write_text(AGENT.replace("URL", upstream.url))
    return lambda *options: serving(tmp_path, "dev", "agent.yaml", "--json", *options)


def history(admin):
    return admin.request("GET", "/agents/shop/calls", params={"limit": 1000}).json()["items"]


def call_until_it_fails(url, key, answered):
    with (
        suppress(httpx.HTTPError),
        httpx.Client(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http,
    ):
        for refresh in itertools.cycle([False, True]):
            reply = http.post(f"{url}/v1/agents/shop/tools/look/calls", json={"refresh": refresh})
            answered.append(reply.raise_for_status().json()["id"])


@pytest.mark.parametrize("ending", ["stopped", "killed with all of its processes"])
def test_keys_secrets_and_history_are_there_and_no_result_is(dev, upstream, ending):
    answered = []
    with dev() as first, AdminClient(first.url, first.key) as admin, ThreadPoolExecutor() as threads:
        admin.set_secret("shop", "api_key", "set-by-hand", environment="production")
        key = admin.create_key("shop").key
        for _ in range(2):
            threads.submit(call_until_it_fails, first.url, key, answered)
        eventually(lambda: len(answered) > 20, 90)
        before = list(answered)
        if ending == "stopped":
            first.process.terminate()
        else:
            for pid in (*descendants(first.process.pid), first.process.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    upstream.on("/look", "changed meanwhile")

    with (
        dev() as second,
        AdminClient(second.url, second.key) as admin,
        Client(second.url, key, agent="shop") as client,
    ):
        assert set(before) <= {call["id"] for call in history(admin)}
        assert client.call("look").result == "changed meanwhile"
        assert len(admin.versions("shop")) == 1
    assert upstream.requests[-1].headers["X-Key"] == "set-by-hand"
    assert second.key == first.key


def test_the_folder_is_private_and_serves_one_dev_unless_another_is_fresh(dev, tmp_path):
    folder = tmp_path / ".toolstash"
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    with dev() as first, AdminClient(first.url, first.key) as admin:
        admin.set_secret("shop", "api_key", "set-by-hand", environment="production")
        command = [*TOOLSTASH, "dev", "agent.yaml", "--port", "0"]
        refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
        with dev("--fresh") as fresh, AdminClient(fresh.url, fresh.key) as other:
            assert other.request("GET", "/agents/shop/secrets").json()["items"][0]["set"] == []
            other.create_key("shop")
        assert admin.request("GET", "/agents/shop/keys").json()["items"] == []
        assert not [file for file in folder.iterdir() if b"set-by-hand" in file.read_bytes()]
        admin.request("POST", "/keys")
        admin.request("DELETE", f"/keys/{first.key.split('_')[2]}")

    assert (refused.returncode, "Another `toolstash dev` is using" in refused.stderr) == (1, True)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert ".toolstash" not in subprocess.check_output(["git", "status", "--short"], cwd=tmp_path, text=True)
    with dev() as after_revoking, AdminClient(after_revoking.url, after_revoking.key) as admin:
        assert admin.versions("shop")
