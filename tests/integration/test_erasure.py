"""Erasing a person or an account: unreadable at once, and then gone from the table and the bucket."""

import os
import zlib
from contextlib import suppress
from random import Random

import pytest

from tests.support.tools import (
    Held,
    Killed,
    before_first,
    calling,
    is_claim,
    kept,
    killed_at,
    read,
    served,
    write,
)
from tests.support.upstream import Reply
from toolstash.services.runtime import current_runtime

PHONE = "phone-555-0100"
# Too much for an item, even compressed.
BULK = Random(0).randbytes(140_000).hex()
ERASED, NEIGHBOR = {"account": "acme", "person": "user-1"}, {"account": "acme", "person": "user-2"}
STRANGER = {"account": "other", "person": "user-1"}


@pytest.fixture(autouse=True)
def agent(stack, upstream):
    stack.runs_worker = False
    upstream.on("/read", lambda seen: seen.json.get("id"))
    upstream.on("/large", lambda seen: [seen.json["id"], BULK])
    stack.apply(
        secrets={"token": {"per": "person"}},
        caches={"latest": {"description": "The latest"}},
        tools={
            "read": read(upstream, reads=[]),
            "large": read(upstream, "/large", reads=[]),
            "shared": read(upstream, reads=[], reuse={"ttl": 300, "share": "account"}),
            "fill": read(upstream, reuse={"cache": "latest"}),
            "use": {"http": {"url": upstream.url + "/use?latest=${cache:latest}"}},
            "private": {"http": {"url": upstream.url + "/private?token=${secret:token}"}},
            "write": write(upstream, "/read"),
            "refund": write(upstream, approval=True),
        },
    )
    yield
    # The table is this file's, and so is the sweep: the next test must find none to do.
    stack.sweep("erase#")


def use_everything(stack, who, mark):
    stack.set_secret("token", f"token-of-{mark}", **who)
    for tool in ("read", "large", "fill"):
        stack.call(tool, {"id": mark}, conversation="chat-1", **who)
    stack.call("large", {"id": mark}, refresh=True, **who)
    written = stack.call("write", {"id": mark}, headers={"Idempotency-Key": f"once-{mark}"}, **who)
    return written, stack.call("refund", {"id": mark}, **who)


def erase(stack, **who):
    response = stack.admin("POST", "/erase", {"environment": "production", **who})
    assert response.status == 202, response.text
    return response.json["id"]


def sweep(stack, id):
    stack.advance(7)
    stack.run_worker(stack.worker_events.pop())
    return stack.admin("GET", f"/erase/{id}").json


def everything_stored(stack):
    """The table and the bucket as text, with all that is compressed unpacked."""
    s3, bucket = current_runtime().store.clients["s3"], os.environ["TOOLSTASH_BUCKET"]
    items = stack.raw_items()
    blobs = [value["B"] for item in items for value in item.values() if "B" in value]
    for listed in s3.list_objects_v2(Bucket=bucket).get("Contents", ()):
        blobs.append(s3.get_object(Bucket=bucket, Key=listed["Key"])["Body"].read())
    texts = [repr(items)]
    for blob in blobs:
        for start in (0, 1):
            with suppress(zlib.error):
                texts.append(zlib.decompress(blob[start:]).decode())
    return "\n".join(texts)


def test_a_person_is_unreadable_at_once_then_gone_and_everyone_else_keeps_their_hits(stack):
    written, waiting = use_everything(stack, ERASED, PHONE)
    for other in (NEIGHBOR, STRANGER):
        stack.call("read", {"id": "other"}, **other)
    stack.call("shared", {"id": "common"}, **ERASED)
    versions = stack.admin("GET", "/versions").json

    id = erase(stack, **ERASED)

    stack.restart()
    assert stack.admin("GET", f"/erase/{id}").json["status"] == "running"
    assert stack.admin("GET", "/calls?account=acme&person=user-1").json["items"] == []
    assert stack.admin("GET", f"/calls/{written['id']}").status == 404
    assert stack.gateway("GET", f"/calls/{written['id']}", **ERASED).status == 404
    assert stack.admin("POST", f"/calls/{waiting['id']}/approve").status == 404
    assert stack.gateway("GET", "/context", conversation="chat-1", **ERASED).json["entries"] == []
    assert stack.admin("GET", "/caches/latest/value?account=acme&person=user-1").json["empty"]
    assert stack.admin("GET", "/secrets").json["items"][0]["set"] == []
    assert stack.call("private", **ERASED)["error"]["code"] == "secret_missing"
    assert PHONE in everything_stored(stack)

    done = sweep(stack, id)

    assert PHONE not in everything_stored(stack)
    assert done["status"] == "done"
    assert done["counts"] == {
        "results": 3,
        "values": 2,
        "conversations": 6,
        "history": 7,
        "replies": 1,
        "idempotency_keys": 1,
        "secrets": 1,
        "objects": 3,
    }
    assert [served(stack.call("read", {"id": "other"}, **other)) for other in (NEIGHBOR, STRANGER)] == [
        "hit"
    ] * 2
    assert served(stack.call("shared", {"id": "common"}, **NEIGHBOR)) == "hit"
    assert [each["version"] for each in stack.admin("GET", "/versions").json["items"]] == [
        each["version"] for each in versions["items"]
    ]


def test_an_account_goes_with_its_people_and_what_they_share(stack):
    stack.call("shared", {"id": "of-the-account"}, **ERASED)
    stack.call("read", {"id": "of-the-account"}, **NEIGHBOR)
    stack.call("read", **STRANGER)

    sweep(stack, erase(stack, account="acme"))

    assert "of-the-account" not in everything_stored(stack)
    assert served(stack.call("read", **STRANGER)) == "hit"


def test_a_retry_after_an_erasure_does_not_repeat_its_write(stack, upstream):
    def send():
        return stack.gateway("POST", "/tools/write/calls", {}, headers={"Idempotency-Key": "k"}, **ERASED)

    send()
    id = erase(stack, **ERASED)
    assert send().status == 409
    sweep(stack, id)
    assert (send().status, len(upstream.requests)) == (409, 1)
    left = [set(item) for item in stack.raw_items() if item["format"]["S"] == "spent/1"]
    assert left[0] == {"pk", "sk", "format", "ttl"}

    stack.advance(24 * 3600 + 2)
    assert (send().status, send().status, len(upstream.requests)) == (200, 200, 2)


def test_someone_who_comes_back_starts_afresh_and_loses_nothing_to_the_sweep(stack):
    first, _ = use_everything(stack, ERASED, "before")
    id = erase(stack, **ERASED)

    assert served(stack.call("read", {"id": "before"}, **ERASED)) == "cold"
    second, waiting = use_everything(stack, ERASED, "after")
    sweep(stack, id)

    assert (second["result"], second["id"] != first["id"]) == ("after", True)
    with stack.counting() as requests:
        assert served(stack.call("read", {"id": "before"}, **ERASED)) == "hit"
    assert len(requests) == 2
    assert served(stack.call("large", {"id": "after"}, **ERASED)) == "hit"
    assert stack.call("private", **ERASED)["status"] == "succeeded"
    assert stack.admin("POST", f"/calls/{waiting['id']}/deny").status == 200


@pytest.mark.parametrize("tool", ["large", "fill", "write"])
@pytest.mark.parametrize("ends", ["before the sweep", "after it"])
def test_a_call_in_flight_brings_nothing_back(stack, upstream, tool, ends):
    mark, path = f"in-flight-{tool}-{ends}", "/large" if tool == "large" else "/read"
    held = Held(
        stack, upstream, tool, {"id": mark}, path=path, reply=[mark, BULK], conversation="c", **ERASED
    )
    stack.restart()
    id = erase(stack, **ERASED)
    if ends == "after it":
        assert sweep(stack, id)["status"] == "done"

    assert held.finish()["result"][0] == mark

    assert (
        mark
        not in stack.admin("GET", "/calls").text
        + stack.gateway("GET", "/context", conversation="c", **ERASED).text
    )
    if ends == "before the sweep":
        sweep(stack, id)
    assert mark not in everything_stored(stack)


def test_a_claim_does_not_adopt_what_a_call_in_flight_has_just_stored(stack, upstream):
    before = Held(stack, upstream, "read", reply="from before", **ERASED)
    id = erase(stack, **ERASED)
    after = Held(stack, upstream, "read", **ERASED)
    with before_first(stack, is_claim, before.finish):
        refresh = Held(stack, upstream, "read", refresh=True, **ERASED)

    assert sweep(stack, id)["status"] == "done"
    assert "from before" not in everything_stored(stack)
    after.finish()
    refresh.finish()


def test_a_failure_in_flight_is_not_left_on_the_entry_of_someone_who_came_back(stack, upstream):
    before = Held(stack, upstream, "read", reply=Reply("failure-from-before", 500), **ERASED)
    id = erase(stack, **ERASED)
    after = Held(stack, upstream, "read", **ERASED)
    before.finish()

    assert sweep(stack, id)["status"] == "done"
    assert "failure-from-before" not in everything_stored(stack)
    after.finish()


def test_a_late_copy_of_the_write_that_replaced_an_erased_secret_undoes_no_later_one(stack, upstream):
    stack.apply(
        secrets={"token": {"per": "person"}}, tools={"use": write(upstream, "/use?t=${secret:token}")}
    )
    stack.set_secret("token", "erased-value", **ERASED)
    erase(stack, **ERASED)
    with stack.counting() as requests:
        stack.set_secret("token", "second-value", **ERASED)
    stack.set_secret("token", "third-value", **ERASED)

    [late] = (each.parameters for each in requests if each.operation == "PutItem")
    client = current_runtime().store.table.connection.client
    with suppress(client.exceptions.ConditionalCheckFailedException):
        client.put_item(**late)

    stack.call("use", **ERASED)
    assert "third-value" in upstream.requests[-1].target


def test_a_call_in_flight_keeps_the_refresh_token_of_someone_who_came_back(stack, upstream):
    upstream.on("/token", lambda seen: {"access_token": "access-token", "next": seen.form["spent"] + "+"})
    log_in = {
        "http": {"method": "POST", "url": upstream.url + "/token", "form": {"spent": "${secret:token}"}},
        "reuse": {"cache": "access"},
        "saves": {"token": "/next"},
    }
    use = write(upstream, "/use?token=${cache:access/access_token}")
    stack.apply(
        secrets={"token": {"per": "person"}},
        caches={"access": {"description": "A token", "credential": True}},
        tools={"log_in": log_in, "wait": read(upstream, "/wait"), "use": use, "both": calling("wait", "use")},
    )
    held = Held(stack, upstream, "both", path="/wait", **ERASED)
    erase(stack, **ERASED)
    stack.set_secret("token", "connected-again", **ERASED)
    held.finish()

    stack.call("log_in", refresh=True, **ERASED)

    assert [seen.form["spent"] for seen in upstream.seen("/token")] == ["connected-again", "connected-again+"]


@pytest.mark.parametrize("operation", ["Scan", "DeleteItem", "DeleteObjects"])
def test_a_sweep_that_is_killed_is_resumed_by_the_schedule(stack, operation):
    use_everything(stack, ERASED, f"killed-at-{operation}")
    id = erase(stack, **ERASED)
    with killed_at(stack, lambda request: request.operation == operation), pytest.raises(Killed):
        sweep(stack, id)
    stack.roll_up()
    assert stack.worker_events == []

    stack.advance(61)
    stack.roll_up()

    assert sweep(stack, id)["status"] == "done"
    assert f"killed-at-{operation}" not in everything_stored(stack)


def test_a_second_pass_finds_a_write_that_landed_late_and_then_the_erasure_is_closed(stack):
    stalled = []

    def stall_history(request, send):
        return stalled.append(send) or {} if request.operation == "BatchWriteItem" else send()

    with stack.intercepting(stall_history):
        assert kept(stack.call("read", {"id": "landed-late"}, **ERASED)) == "stored"
    id = erase(stack, **ERASED)
    sweep(stack, id)
    stalled[0]()
    assert stack.admin("GET", "/calls").json["items"] == []

    stack.advance(1200)
    stack.roll_up()

    assert sweep(stack, id)["counts"]["history"] == 1
    assert "landed-late" not in everything_stored(stack)
    stack.roll_up()
    assert stack.worker_events == []


def test_erasures_that_are_due_together_share_one_pass(stack):
    for who in (ERASED, STRANGER):
        stack.call("read", **who)
    ids = [erase(stack, **who) for who in (ERASED, STRANGER)]

    with stack.counting() as requests:
        sweep(stack, ids[0])

    assert [stack.admin("GET", f"/erase/{id}").json["counts"]["results"] for id in ids] == [1, 1]
    assert (
        sum(each.operation == "Scan" and "ExclusiveStartKey" not in each.parameters for each in requests) == 1
    )


def test_only_an_admin_erases_and_only_a_scope_that_is_named(stack):
    def status(key=None, **body):
        return stack.admin("POST", "/erase", {"environment": "production", **body}, key=key).status

    assert status(key=stack.new_key(account="*", can=["secrets", "invalidate"]), account="acme") == 403
    assert [status(), status(account="*"), status(account="acme", environment="typo")] == [422, 422, 404]
    assert stack.admin("GET", f"/erase/{'0' * 24}").status == 404


def test_what_a_trial_recorded_is_erased_too(stack, upstream):
    draft = {"tools": {"read": read(upstream, tests=[{"name": "runs", "arguments": {"id": PHONE}}])}}
    tried = stack.admin("POST", "/tools/read/test?account=acme&person=user-1", {"definition": draft})
    call = f"/calls/{tried.json['items'][0]['call']['id']}"
    assert stack.admin("GET", call).json["scope"]["person"] == "user-1"

    id = erase(stack, **ERASED)

    assert stack.admin("GET", call).status == 404
    assert sweep(stack, id)["counts"]["history"] == 1
