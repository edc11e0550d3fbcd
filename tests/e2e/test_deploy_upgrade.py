"""A real `cdk deploy` of this checkout over 0.2.0, in MiniStack with IAM enforced.

test_deploy.py upgrades 0.1.0, and goes on to try each function's main paths.
"""

import sys
from types import SimpleNamespace

import pytest

from tests.infra.deployment import Deployment, Shop
from tests.support.environments import ROOT
from tests.support.ministack import MiniStack, eventually
from toolstash.store import layout

pytestmark = [
    pytest.mark.timeout(1200),
    pytest.mark.skipif(sys.platform != "linux", reason="MiniStack runs the Linux layer on the host's Python"),
]

ORDER = {"type": "object", "properties": {"id": {"type": "string"}}}
ANN = {"Toolstash-Account": "acme", "Toolstash-Person": "ann"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """0.2.0, and what was stored in it."""
    with MiniStack(tmp_path_factory.mktemp("ministack")) as aws, Shop() as shop:
        aws.bootstrap()
        deployment = Deployment(aws, "0.2.0")
        http = {"url": f"{shop.url}/order", "headers": {"X-Key": "${secret:shop_key}"}}
        tools = {
            "read": {"parameters": ORDER, "http": http, "reuse": {"ttl": 3600}, "reads": ["order:{id}"]},
            "held": {"http": {"method": "POST", "url": f"{shop.url}/held"}, "approval": True, "writes": []},
        }
        with deployment.http:
            agents = [
                deployment.agent(
                    name, grant={"account": "*", "person": "*"}, secrets={"shop_key": {}}, tools=tools
                )
                for name in ("kept", "left")
            ]
            for agent in agents:
                agent.set_secret("shop_key", "a-secret-value")
            kept, left = agents
            turn_of_reads(left, "1", "2")
            yield SimpleNamespace(
                deployment=deployment,
                template=deployment.template,
                url=deployment.outputs["Url"],
                shop=shop,
                kept=kept,
                left=left,
                calls=turn_of_reads(kept, "1", "2"),
                waiting=kept.attempt("held", ANN),
            )


@pytest.fixture(scope="module")
def stack(released):
    released.deployment.deploy_checkout(ROOT)
    return released.deployment


@pytest.fixture(autouse=True)
def no_grant_is_missing(stack):
    yield
    assert stack.take_refusals() == []


def turn_of_reads(agent, *ids):
    calls = [{"tool": "read", "arguments": {"id": id}} for id in ids]
    return agent.gateway("POST", "/calls", {"calls": calls}, ANN)["items"]


def test_it_keeps_the_url_and_replaces_only_the_layer(released, stack):
    assert stack.outputs["Url"] == released.url
    assert released.template.replaced_by(stack.template) == {"AWS::Lambda::LayerVersion"}


def test_keys_secrets_and_hits_are_kept_and_new_history_stands_beside_the_old(released, stack):
    agent = released.kept

    *hits, miss = calls = turn_of_reads(agent, "1", "2", "3")

    assert [call["cache"]["status"] for call in calls] == ["hit", "hit", "miss"]
    assert [hit["result"] for hit in hits] == [call["result"] for call in released.calls]
    assert released.shop.seen("/order")[-1].headers["X-Key"] == "a-secret-value"
    made = [call["id"] for call in (*released.calls, released.waiting, *calls)]
    assert [call["id"] for call in agent.admin("GET", "/calls")["items"]] == sorted(made, reverse=True)
    described = [agent.admin("GET", f"/calls/{call['id']}") for call in calls]
    assert [call["reused"] for call in described] == [*(call["id"] for call in released.calls), None]
    assert [call["result"] for call in described] == [call["result"] for call in (*hits, miss)]
    formats = {item["format"]["S"] for item in stack.items() if item["pk"]["S"].startswith(layout.HISTORY)}
    assert formats == {"call/1", "step/1"}


def test_a_call_that_waited_through_the_upgrade_runs_once_approved(released, stack):
    approved = released.kept.admin("POST", f"/calls/{released.waiting['id']}/approve")

    assert (approved["status"], len(released.shop.seen("/held"))) == ("succeeded", 1)


def test_an_erasure_deletes_the_history_of_both_releases(released, stack):
    agent = released.left
    turn_of_reads(agent, "1", "2", "3")
    erasure = agent.admin("POST", "/erase", {"environment": "production", "account": "acme", "person": "ann"})

    def the_erasure_is_done():
        described = agent.admin("GET", f"/erase/{erasure['id']}")
        return described["status"] == "done" and described

    assert eventually(the_erasure_is_done, seconds=90)["counts"]["history"] == 5
    assert agent.admin("GET", "/calls")["items"] == []
