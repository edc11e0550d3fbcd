"""`toolstash dev` as people run it."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.local import TOOLSTASH, alive, descendants, eventually, serving
from tests.support.upstream import Gate, Reply
from toolstash.client import AdminClient, Client
from toolstash.local.aws import EmbeddedAws
from toolstash.local.watching import FileWatcher

AGENT = """
agent: shop
environments: {production: {}, staging: {}}
secrets:
  api-key: {per: person}
tools:
  look:
    description: First
    http: {url: "URL/look", headers: {X-Key: "${secret:api-key}"}}
    reuse: {ttl: 600}
"""
SECRET = {"TOOLSTASH_SECRET_API_KEY": "from-the-environment"}


@pytest.fixture
def file(tmp_path, upstream):
    path = tmp_path / "agent.yaml"
    path.write_text(AGENT.replace("URL", upstream.url))
    return path


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def fail_to_start(*arguments):
    run = subprocess.run(
        [*TOOLSTASH, "dev", *map(str, arguments)], capture_output=True, text=True, timeout=90
    )
    assert run.returncode != 0
    assert "Traceback" not in run.stderr
    return run.stderr


def test_it_follows_the_file_and_keeps_the_last_good_one(tmp_path, file, upstream):
    with (
        serving(tmp_path, "dev", file, "--json", **SECRET) as dev,
        Client(dev.url, dev.key, agent="shop") as client,
    ):
        assert client.call("look").ok
        assert client.bind(environment="staging").call("look").ok
        edit(file, "First", "Second")
        eventually(lambda: dev.stderr().count("Applied") == 2)
        assert client.tools()[0]["description"] == "Second"
        assert client.call("look").hit

        edit(file, "ttl: 600", "tll: 600")
        eventually(lambda: re.search(r"agent\.yaml:10: .*tll", dev.stderr()))
        assert client.call("look").hit

        file.unlink()
        eventually(lambda: "can't be read" in dev.stderr())
        file.write_text(AGENT.replace("URL", f"{upstream.url}/moved"))
        eventually(lambda: dev.stderr().count("Applied") == 3)
        assert client.call("look").cache.reason == "edited"

    assert [request.headers["X-Key"] for request in upstream.requests] == ["from-the-environment"] * 3
    assert list(json.loads(dev.stdout())) == ["url", "admin_key"]
    assert len(re.findall(r'"message": ?"call"', dev.stderr())) == 5
    assert "from-the-environment" not in dev.stderr()


def test_people_see_the_consoles_address_and_a_line_per_call(tmp_path, file):
    (tmp_path / "json.py").write_text("raise SystemExit('a file of the user was imported')")

    with serving(tmp_path, "dev", file, PYTHONSAFEPATH="1", AWS_PROFILE="work", **SECRET) as dev:
        url, key = eventually(lambda: re.search(r"(http\S+)/console/#key=(\S+)", dev.stdout()), 90).groups()
        with Client(url, key, agent="shop") as client:
            client.call("look")
            client.call("look")
        eventually(lambda: re.search(r"look +miss \(cold\) +\d+ ms\n.*look +hit +\d+ ms", dev.stdout()))

    assert "{" not in dev.stdout() + dev.stderr()
    assert "the one person `default`" in dev.stdout()


def test_it_shows_the_edits_that_saving_the_file_undid(tmp_path, file):
    with serving(tmp_path, "dev", file, "--json", **SECRET) as dev, AdminClient(dev.url, dev.key) as admin:
        definition = admin.request("GET", "/agents/shop").json()
        definition["tools"]["look"]["reuse"]["ttl"] = 77
        admin.apply(definition)
        edit(file, "First", "Second")
        eventually(lambda: dev.stderr().count("Applied") == 2)

    [undone] = [line for line in dev.stderr().splitlines() if "has undone" in line]
    assert "tools.look.reuse.ttl: 77" in undone


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_it(tmp_path, upstream, file, ending):
    gate = Gate()
    upstream.on("/", lambda _: gate.hold())

    with serving(tmp_path, "dev", file, "--json", **SECRET) as dev, ThreadPoolExecutor() as threads:
        threads.submit(Client(dev.url, dev.key, agent="shop").call, "look")
        gate.await_arrivals()
        processes = descendants(dev.process.pid)
        dev.process.send_signal(ending)
        code = dev.process.wait(30)
        eventually(lambda: not alive(processes), 5)
        gate.open()

    assert len(processes) >= 4
    assert code == (-ending if ending == signal.SIGKILL else 0)
    assert "Traceback" not in dev.stderr()


def test_the_rotator_runs_on_its_timer_and_an_unset_secret_is_named(tmp_path, file):
    file.write_text("""
agent: shop
secrets: {signing: {}, forgotten: {}}
caches: {token: {description: A token, ttl: 2}}
jwts: {shop: {cache: token, algorithm: HS256, key: signing}}""")
    command = serving(
        tmp_path, "dev", file, "--json", "--rotate-every", 0.2, TOOLSTASH_SECRET_SIGNING="k" * 32
    )
    tokens = set()

    with command as dev, AdminClient(dev.url, dev.key) as admin:

        def has_renewed():
            tokens.add(admin.request("GET", "/agents/shop/caches/token/value").json()["value"])
            return len(tokens - {None}) > 1

        eventually(has_renewed)

    assert "TOOLSTASH_SECRET_FORGOTTEN" in dev.stderr()


def test_an_outside_emulator_keeps_the_data_and_a_rotated_secret(tmp_path, file, upstream):
    upstream.on("/token", lambda _: {"access_token": "access", "next": f"refresh-{len(upstream.requests)}"})
    file.write_text(f"""
agent: shop
secrets: {{refresh: {{}}}}
caches: {{token: {{description: A token, credential: true}}}}
tools:
  look: {{http: {{url: "{upstream.url}/look"}}, reuse: {{ttl: 600}}}}
  renew:
    http: {{method: POST, url: "{upstream.url}/token", form: {{token: "${{secret:refresh}}"}}}}
    reuse: {{cache: token}}
    saves: {{refresh: /next}}""")
    hits = []

    with EmbeddedAws() as aws:
        for _ in range(2):
            arguments = ["dev", file, "--json", "--aws-endpoint", aws.url]
            with (
                serving(tmp_path, *arguments, TOOLSTASH_SECRET_REFRESH="refresh-0") as dev,
                Client(dev.url, dev.key, agent="shop") as client,
            ):
                assert client.call("renew", refresh=True).ok
                hits.append(client.call("look").hit)

    assert hits == [False, True]
    assert [request.form["token"] for request in upstream.seen("/token")] == ["refresh-0", "refresh-1"]


def test_a_port_in_use_is_named(upstream):
    assert f"port {upstream.server_port}: it is in use" in fail_to_start("--port", upstream.server_port)


def test_a_bad_file_stops_it_at_the_start(file):
    edit(file, "ttl: 600", "ttl: 0")

    assert "agent.yaml:10" in fail_to_start(file, "--port", 0)


def test_an_endpoint_that_is_no_emulator_is_named(upstream):
    upstream.on("/", Reply({"message": "Who?"}, 404))

    assert upstream.url in fail_to_start("--port", 0, "--aws-endpoint", upstream.url)


def test_a_file_that_is_still_being_written_is_not_reported(file):
    seen = []
    watcher = FileWatcher(file, lambda: seen.append(file.read_text()))

    for text in ("half", "half and half", "half and half", "half and half"):
        file.write_text(text)
        watcher.poll()

    assert seen == ["half and half"]
