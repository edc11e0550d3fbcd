"""What a data folder keeps for the handlers from one start to the next, and what it doesn't."""

import base64
import json
import random
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import jwt
import pytest

from tests.support.data_folders import handlers_on
from tests.support.mutations import outcomes
from tests.support.tools import read, served, write
from toolstash.definitions.limits import DAY
from toolstash.local.data_folder import DATABASE, FORMAT, DataFolder
from toolstash.local.errors import LocalError
from toolstash.services.runtime import current_runtime

# Too big for an item, even compressed.
LARGE = base64.b64encode(random.Random(1).randbytes(200_000)).decode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / ".toolstash"


def set_clock(monkeypatch, moment):
    now, offset = time.time, moment - time.time()
    monkeypatch.setattr(time, "time", lambda: now() + offset)


def rows(path, query):
    with closing(DataFolder(path).connect()) as database:
        return database.execute(query).fetchall()


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_folder_of_each_format_opens(path, monkeypatch, number):
    fixture = json.loads((Path(__file__).parent / f"stored_formats/folders/{number}.json").read_text())
    path.mkdir()
    with closing(sqlite3.connect(path / DATABASE)) as database:
        database.executescript("\n".join(fixture["sql"]))
    set_clock(monkeypatch, fixture["now"] + 1)

    with handlers_on(path) as stack:
        history = stack.admin("GET", "/calls", key=DataFolder(path).admin_key()).json["items"]
        stack.rotate()
        token = stack.admin("GET", "/caches/jwt/value").json["value"]

        assert history == fixture["history"]
        assert jwt.decode(
            token, fixture["signing_key"], ["HS256"], options={"verify_exp": False, "verify_iat": False}
        )
        assert [served(stack.call("get", key=fixture["agent_key"])) for _ in range(2)] == ["cold", "hit"]
        assert stack.admin("POST", f"/calls/{fixture['waiting']}/approve").json["result"] == "approved"


def test_no_result_outlasts_a_start_but_a_write_is_still_not_repeated(path, upstream):
    once = {"headers": {"Idempotency-Key": "once"}}
    with handlers_on(path) as stack:
        caches = {"latest": {"description": "The latest", "ttl": 600}}
        tools = {"read": read(upstream), "fill": read(upstream, reuse={"cache": "latest"})}
        stack.apply(caches=caches, tools=tools | {"write": write(upstream)})
        written = stack.call("write", **once)
        for tool in tools:
            stack.call(tool, conversation="c")

    with handlers_on(path) as stack:
        assert stack.admin("GET", "/caches/latest/value").json["empty"]
        assert stack.gateway("GET", "/context", conversation="c").json["entries"] == []
        assert [served(stack.call(tool)) for tool in tools] == ["cold", "cold"]
        assert stack.call("write", **once) == written
    assert len(upstream.seen("/write")) == 1


def test_an_erasure_reaches_the_file_and_the_rest_ends_with_its_time(path, upstream, monkeypatch):
    with handlers_on(path) as stack:
        stack.runs_worker = False
        stack.apply(tools={"write": write(upstream)})
        calls = {person: stack.call("write", {"id": LARGE}, person=person) for person in ("ann", "bob")}
        stack.admin("POST", "/erase", {"environment": "production", "account": "default", "person": "ann"})
        stack.advance(7)
        stack.run_worker({"action": "sweep"})

    with handlers_on(path) as stack:
        assert stack.admin("GET", f"/calls/{calls['bob']['id']}").json["arguments"] == {"id": LARGE}
        assert len(rows(path, "SELECT key FROM objects")) == 1
        stored = b"".join(file.read_bytes() for file in path.iterdir())
        assert calls["ann"]["id"].encode() not in stored
        assert calls["bob"]["id"].encode() in stored

    set_clock(monkeypatch, time.time() + 32 * DAY)
    with DataFolder(path).opened():
        assert rows(path, "SELECT key FROM objects UNION SELECT pk FROM items WHERE pk GLOB 'log#*'") == []
        assert rows(path, "SELECT pk FROM items WHERE pk GLOB 'def#*'")


def test_queries_and_scans_page_as_in_dynamodb(path):
    keys = [f"{number:03}" for number in range(600)]
    with handlers_on(path):
        client = current_runtime().store.clients["dynamodb"]
        for start in range(0, len(keys), 25):
            items = [{"pk": {"S": "p"}, "sk": {"S": key}} for key in keys[start : start + 25]]
            client.batch_write_item(
                RequestItems={"toolstash": [{"PutRequest": {"Item": each}} for each in items]}
            )

        def found(operation, **options):
            pages = client.get_paginator(operation).paginate(TableName="toolstash", **options)
            return [item["sk"]["S"] for item in pages.search("Items") if item["pk"]["S"] == "p"]

        def where(condition, *bounds, **options):
            values = {f":{place}": {"S": value} for place, value in enumerate(["p", *bounds])}
            expression = f"pk = :0 AND {condition}"
            return found(
                "query", KeyConditionExpression=expression, ExpressionAttributeValues=values, **options
            )

        whole = {"KeyConditionExpression": "pk = :0", "ExpressionAttributeValues": {":0": {"S": "p"}}}
        first_page = partial(client.query, TableName="toolstash", Limit=500, **whole)
        assert first_page()["Count"] == 250
        assert first_page(FilterExpression="attribute_not_exists(other_key)", Select="COUNT")["Count"] == 500
        assert found("scan") == keys
        assert where("sk > :1", "010") == keys[11:]
        assert where("begins_with(sk, :1)", "3", Limit=50) == keys[300:400]
        assert where("sk BETWEEN :1 AND :2", "100", "499", ScanIndexForward=False) == keys[499:99:-1]


def test_a_newer_format_is_refused_and_left_as_it_is(path):
    with DataFolder(path).opened():
        rows(path, f"PRAGMA user_version = {FORMAT + 1}")
    before = (path / DATABASE).read_bytes()

    with pytest.raises(LocalError, match=r"A newer release .* use --fresh"), DataFolder(path).opened():
        pass
    assert (path / DATABASE).read_bytes() == before


def test_a_damaged_file_is_named_and_left_as_it_is(path):
    path.mkdir()
    (path / DATABASE).write_text("Not a database. " * 100)

    with pytest.raises(LocalError, match=r"\.toolstash: file is not a database"), DataFolder(path).opened():
        pass
    assert (path / DATABASE).read_text().startswith("Not a database.")


def test_a_spoilt_file_works_or_is_named_and_left_as_it_is(path, tmp_path):
    fixture = json.loads((Path(__file__).parent / f"stored_formats/folders/{FORMAT}.json").read_text())
    with closing(sqlite3.connect(tmp_path / "good")) as database:
        database.executescript("\n".join([*fixture["sql"], "PRAGMA journal_mode = WAL;"]))
    good = (tmp_path / "good").read_bytes()

    def spoilt(random):
        start, length = random.randrange(random.choice([100, len(good)])), random.choice([1, 50, 4_096])
        filling = random.choice([bytes(length), random.randbytes(length)])
        return good[: start + 1] + random.choice([b"", *[filling + good[start + 1 + length :]] * 5])

    def use(content):
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        (path / DATABASE).write_bytes(content)
        with ExitStack() as opened:
            try:
                opened.enter_context(DataFolder(path).opened())
            except LocalError:
                assert (path / DATABASE).read_bytes() == content
                raise
            [(key_id, material)] = rows(path, "SELECT id, material FROM kms_key")
            assert (type(key_id), len(material)) == (str, 32)
            assert all(json.loads(item) for (item,) in rows(path, "SELECT item FROM items"))
            DataFolder(path).admin_key()

    assert len(outcomes(60, spoilt, use, LocalError)) == 2
