"""What earlier releases stored must still open, whole."""

import base64
import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from joserfc import jwt
from joserfc.jwk import OctKey

from tests.support.oauth_provider import Browser
from toolstash.services.runtime import current_runtime
from toolstash.store.addresses import step_of
from toolstash.store.items import Item

FIXTURES = sorted(Path(__file__).with_name("stored_formats").glob("*.json"), key=lambda path: int(path.stem))
ORDER_1 = {"z": "1", "a": 12345678901234567890, "é": None}


@pytest.fixture(params=FIXTURES, ids=lambda path: f"format {path.stem}")
def stored(request, stack, handler_environment):
    fixture = SimpleNamespace(format=int(request.param.stem), **json.loads(request.param.read_text()))
    stack.restart()
    stack.sweep("")
    store = current_runtime().store
    for item in fixture.items:
        raw = {
            name: {"B": base64.b64decode(value["B"])} if "B" in value else value
            for name, value in item.items()
        }
        store.table.connection.client.put_item(TableName=store.table.name, Item=raw)
    for key, body in fixture.objects.items():
        store.clients["s3"].put_object(
            Bucket=handler_environment["TOOLSTASH_BUCKET"], Key=key, Body=base64.b64decode(body)
        )
    stack.agent, stack.admin_key = "fixture", fixture.admin_key
    stack.advance(fixture.now - time.time())

    def unwrap_recorded_keys(request, send):
        """The KMS key that wrapped them lived in another emulator."""
        for known in fixture.data_keys if request.operation == "Decrypt" else ():
            if base64.b64decode(known["wrapped"]) == request.parameters["CiphertextBlob"]:
                assert request.parameters["EncryptionContext"] == known["context"]
                return {"Plaintext": base64.b64decode(known["key"])}
        return send()

    with stack.intercepting(unwrap_recorded_keys):
        yield fixture


def test_the_newest_fixture_holds_every_kind_of_item_that_outlives_a_request():
    held = {item["format"]["S"] for item in json.loads(FIXTURES[-1].read_text())["items"]}
    kinds = {Item.format.get_discriminator(kind) for kind in Item.format.get_registered_subclasses(Item)}
    assert kinds - held == {"lock/1"}


def test_the_definition_history_and_statistics_open(stack, stored):
    assert stack.admin("GET", "").json == stored.definition
    for name, path in [("history", "/calls"), ("statistics", "/stats")]:
        items = stack.admin("GET", path).json["items"]
        assert all(
            now.items() >= then.items() for now, then in zip(items, getattr(stored, name), strict=True)
        )
    parent = next(call for call in stored.history if call["tool"] == "parent")
    assert stack.admin("GET", f"/calls/{parent['id']}").json["children"][0]["arguments"] == {"id": "1"}


def test_each_call_opens_by_its_id_and_new_turns_stand_beside_it(stack, stored):
    turn = {"calls": [{"tool": "large"}, {"tool": "cleared"}]}
    hit, miss = stack.gateway("POST", "/calls", turn, key=stored.agent_key).json["items"]

    listed = stack.admin("GET", "/calls").json["items"]
    assert [call["id"] for call in listed] == [call["id"] for call in (miss, hit, *stored.history)]
    for call in listed:
        assert stack.admin("GET", f"/calls/{call['id']}").json["cache"] == call["cache"]
    assert stack.admin("GET", f"/calls/{hit['id']}").json["result"].startswith("[0,1,4,9,")
    assert stack.admin("GET", "/stats").json["tools"]["large"]["calls"] == sum(
        call["tool"] == "large" for call in listed
    )


def test_the_history_can_be_backtested(stack, stored):
    calls = stack.admin("GET", "/traces").json["items"]
    runs = [call for call in calls if call["tool"] == "get" and "reused" not in call]
    assert len(calls) == len(stored.history)
    assert all(call.keys() >= {"input", "result"} for call in runs)
    assert [call["tool"] for call in calls if call.get("wrote")] == ["put"]
    assert stack.admin("POST", "/advice").json["before"]["total"]["reads"] > len(runs) > 0


def test_results_are_hits_unless_they_were_overtaken(stack, stored):
    stack.apply(**stored.definition)

    def call(tool, arguments=None):
        reply = stack.call(tool, arguments, key=stored.agent_key)
        return reply["cache"]["reason"] or reply["result"]

    assert list(call("get", {"id": "1"}).items()) == list(ORDER_1.items())
    assert call("parent") == ORDER_1
    assert call("large") == [n * n for n in range(900)]
    assert (call("get", {"id": "2"}), call("cleared")) == ("invalidated", "cleared")


def test_values_credentials_and_secrets_open(stack, stored):
    def value(cache):
        return stack.admin("GET", f"/caches/{cache}/value?account=acme&person=user-1").json["value"]

    assert (value("order"), value("login")) == (ORDER_1, {"token": "fixture-token"})
    old = value("jwt")
    stack.advance(2000)
    stack.rotate()
    claims = [
        jwt.decode(token, OctKey.import_key(stored.signing_key)).claims for token in (old, value("jwt"))
    ]
    assert claims[0]["iat"] < claims[1]["iat"]


def test_conversations_idempotency_keys_and_waiting_calls_carry_on(stack, stored):
    entries = stack.gateway("GET", "/context", key=stored.agent_key, conversation="c").json["entries"]
    assert [(entry["tool"], entry["outdated"]) for entry in entries] == [
        ("get", True),
        ("get", False),
        ("parent", False),
    ]
    repeat = stack.call("put", {"id": "2"}, key=stored.agent_key, headers={"Idempotency-Key": "once"})
    assert repeat.items() >= stored.write.items()
    assert stack.admin("POST", f"/calls/{stored.waiting['id']}/approve").json["result"] == "approved"


def test_the_first_unrelated_edit_keeps_results_and_waiting_approvals(stack, stored):
    stack.apply(**stored.definition | {"description": "Edited"})

    assert stack.call("parent", key=stored.agent_key)["cache"]["status"] == "hit"
    assert stack.admin("POST", f"/calls/{stored.waiting['id']}/approve").json["result"] == "approved"


@pytest.mark.parametrize("edit", [{}, {"description": "Edited"}], ids=["as stored", "after an edit"])
def test_a_write_reaches_the_results_that_were_stored(stack, stored, edit):
    stack.apply(**stored.definition | edit)
    stack.call("put", {"id": "1"}, key=stored.agent_key)

    assert stack.call("parent", key=stored.agent_key)["cache"]["reason"] == "invalidated"


def test_an_erasure_reaches_what_was_stored(stack, stored):
    stack.runs_worker = False
    scope = {"environment": "production", "account": "acme", "person": "user-1"}
    id = stack.admin("POST", "/erase", scope).json["id"]

    assert stack.admin("GET", "/calls").json["items"] == []
    assert stack.gateway("GET", "/context", key=stored.agent_key, conversation="c").json["entries"] == []
    assert stack.admin("GET", "/caches/login/value?account=acme&person=user-1").json["empty"]
    assert stack.call("large", key=stored.agent_key)["cache"]["reason"] == "cold"
    assert stack.call("large", key=stored.agent_key)["cache"]["status"] == "hit"
    once = {"key": stored.agent_key, "headers": {"Idempotency-Key": "once"}}
    repeat = stack.gateway("POST", "/tools/put/calls", {"arguments": {"id": "2"}}, **once)
    assert repeat.status == 409
    assert stored.write["id"] not in repeat.text
    stack.advance(7)
    stack.run_worker(stack.worker_events.pop())
    assert stack.admin("GET", f"/erase/{id}").json["counts"]["history"] == len(stored.history)
    steps = {step_of(call["id"]) for call in stored.history}
    assert not steps & {step_of(item["sk"]["S"]) for item in stack.raw_items()}


@pytest.mark.parametrize("stored", FIXTURES[2:], indirect=True, ids=lambda path: f"format {path.stem}")
def test_what_keeps_an_action_from_being_repeated_and_people_apart_carries_on(stack, stored):
    context = stack.gateway("GET", "/context", key=stored.agent_key, conversation="waiting").json
    assert "awaits a person's approval" in context["text"]
    again = stack.admin("GET", f"/calls/{stack.call('held', key=stored.agent_key)['id']}").json
    assert [call["id"] for call in again["identical"]] == [stored.waiting["id"]]
    other = {"staff": {"issuer": "https://other.example", "audience": "fixture"}}
    assert stack.admin("PUT", "", stored.definition | {"sign_in": other}).status == 422


@pytest.mark.parametrize("stored", FIXTURES[2:], indirect=True, ids=lambda path: f"format {path.stem}")
def test_connections_carry_on_from_every_stage(stack, stored):
    stack.agent, browser = "connected", Browser(stack, provider=None)
    assert browser.state(person="ann") == "connected"
    assert stack.call("me", person="ann")["cache"]["status"] == "hit"
    assert browser.confirm(stored.connections["code"], person="bob").json["state"] == "connected"
    assert browser.authorization_url(stored.connections["link"]) == stored.connections["leads_to"]


@pytest.mark.parametrize("stored", FIXTURES[2:], indirect=True, ids=lambda path: f"format {path.stem}")
def test_a_previewed_result_is_still_read_and_counted(stack, stored):
    stack.agent, call_id = "previewed", stored.previewed["id"]
    assert stack.admin("GET", "/stats").json["total"]["read_chars"] == len('{"result":9,"next_offset":null}')
    assert stack.gateway("POST", f"/calls/{call_id}/read", {"select": "[-1]"}).json["result"] == 899**2
    assert call_id in stack.gateway("GET", "/context", conversation="c").json["text"]


@pytest.mark.parametrize("stored", FIXTURES[2:], ids=lambda path: f"format {path.stem}", indirect=True)
def test_prefetched_results_are_still_hits_and_each_is_used_once(stack, stored):
    stack.agent = "ahead"
    assert all(stack.call("get", {"id": each})["cache"]["prefetched"] for each in ("1", "2"))
    total = stack.admin("GET", "/stats").json["total"]
    assert (total["prefetched_after"], total["used_after"]) == ({"list": 2}, {"list": 2})
    [rule] = stack.admin("GET", "/tools/list").json["prefetch"]
    assert len(stack.admin("POST", "/tools/list/prefetch/preview", {"rule": rule}).json["items"]) == 2
