"""Real `cdk deploy`s into one MiniStack with IAM enforced.

The starter app from a wheel is deployed over the first release, and each function's main paths are tried
there. The starter app from a git URL, and an app of the user's own, make new stacks. All are deployed first,
so that the schedules' minutes overlap.
"""

import base64
import filecmp
import hmac
import io
import json
import random
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import jwt
import pytest

from tests.infra.deployment import SETTINGS, Deployment, Shop
from tests.infra.projects import Project
from tests.support.installs import install_from_git, install_from_wheel
from tests.support.ministack import ACCOUNT, ENVIRONMENT, MiniStack, eventually
from tests.support.oauth_provider import CLIENT_SECRET, Provider, code_in
from tests.support.upstream import Reply
from toolstash.cdk import bundling
from toolstash.store import layout, schedules

pytestmark = [
    pytest.mark.timeout(1200),
    pytest.mark.skipif(sys.platform != "linux", reason="MiniStack runs the Linux layer on the host's Python"),
]
in_each_function = pytest.mark.parametrize("runner", ["gateway", "worker", "admin"])

SIGNING_KEY = "a-signing-key-that-is-long-enough-for-hs256"
SIGNING = {
    "secrets": {"signing_key": {}},
    "caches": {"token": {"description": "A signed token", "ttl": 60}},
    "jwts": {"shop": {"cache": "token", "algorithm": "HS256", "key": "signing_key"}},
}
# Too big for an item, even compressed.
LARGE = base64.b64encode(random.Random(1).randbytes(300_000)).decode()
NOTE = {"type": "object", "properties": {"note": {"type": "string"}}}
OPENAPI = """
openapi: 3.0.3
servers: [{url: /}]
paths: {/order: {get: {operationId: getOrder}}}
"""
ANYONE = {"account": "*", "person": "*"}


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with MiniStack(tmp_path_factory.mktemp("ministack")) as ministack:
        ministack.bootstrap()
        yield ministack


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """The checkout's. It is built first, so that the deploys find its dependencies in the cache."""
    archive = tmp_path_factory.mktemp("layer") / "layer.zip"
    bundling.build_layer(archive, SETTINGS["architecture"])
    return archive


@pytest.fixture(scope="module")
def deploying(aws, layer, tmp_path_factory):
    """Installs and deploys in the background, while the first release is deployed."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("wheel", "git", "Shop")}

    def own_app_from_wheel():
        programs = install_from_wheel(folders["wheel"], "[deploy]")
        project = Project(aws, folders["Shop"], programs / "toolstash")
        project.add_own_app(programs / "python")
        project.deploy()
        project.toolstash("login", "--stack", "Shop")
        return project

    def starter_from_git():
        project = Project(aws, folders["git"], install_from_git(folders["git"], "[deploy]") / "toolstash")
        project.deploy_starter("git", **SETTINGS)
        return project

    with ThreadPoolExecutor(2) as pool:
        yield SimpleNamespace(
            own_app=pool.submit(own_app_from_wheel), git=pool.submit(starter_from_git), folders=folders
        )


@pytest.fixture(scope="module")
def released(aws, deploying):
    """The first release, and what was stored in it."""
    deployment = Deployment(aws, "0.1.0")
    with deployment.http, Shop() as shop:
        shop.on("/large", LARGE)
        tools = {"read": get(shop, headers={"X-Key": "${secret:shop_key}"}), "large": get(shop, "/large")}
        agent = deployment.agent("kept", secrets={"shop_key": {}}, tools=tools)
        agent.set_secret("shop_key", "a-secret-value")
        calls = [agent.call(tool) for tool in tools]
        leaver = deployment.agent("left", grant=ANYONE, tools={"large": tools["large"]})
        leaver.call("large", as_person("ann"))
        yield SimpleNamespace(
            deployment=deployment,
            template=deployment.template,
            url=deployment.outputs["Url"],
            shop=shop,
            agent=agent,
            calls=calls,
            leaver=leaver,
        )


@pytest.fixture(scope="module")
def wheel(aws, deploying):
    return Project(aws, deploying.folders["wheel"], deploying.own_app.result().command)


@pytest.fixture(scope="module")
def stack(released, wheel):
    released.deployment.upgrade(wheel, historyDays=7)
    return released.deployment


@pytest.fixture(scope="module", autouse=True)
def idle(stack):
    """An agent that is never called, made first so that the schedule's minutes pass during other tests.

    Its definition is in S3, so the scheduled functions have to read it there.
    """
    agent = stack.agent("idle", description=LARGE, **SIGNING)
    agent.set_secret("signing_key", SIGNING_KEY)
    stack.invoke("toolstash-rotator")
    return agent, agent.admin("GET", "/caches/token/value")["value"]


@pytest.fixture(scope="module", autouse=True)
def installed(deploying, wheel, idle):
    """Projects that have deployed from an installed package and logged in."""
    return {"wheel": wheel, "git": deploying.git.result(), "Shop": deploying.own_app.result()}


@pytest.fixture
def shop():
    with Shop() as server:
        yield server


@pytest.fixture(autouse=True)
def no_grant_is_missing(stack):
    """A call survives a failure to store, so its reply alone wouldn't show a missing grant."""
    yield
    assert stack.take_refusals() == []


def get(shop, path="/order", **more):
    return {"http": {"url": shop.url + path, **more}, "reuse": {"ttl": 600}}


def as_person(person):
    return {"Toolstash-Account": "acme", "Toolstash-Person": person}


def statuses(*calls):
    return [call["cache"]["status"] for call in calls]


def create_function(stack, name):
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("echo.py", "def handler(event, context): return {'echo': event}")
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}
    stack.aws.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=policy(trust))
    stack.aws.client("lambda").create_function(
        FunctionName=name,
        Runtime="python3.13",
        Role=f"arn:aws:iam::{ACCOUNT}:role/{name}",
        Handler="echo.handler",
        Code={"ZipFile": code.getvalue()},
    )


def policy(statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


@contextmanager
def denied(aws, function, action):
    role = aws.client("lambda").get_function_configuration(FunctionName=function)["Role"]
    iam, names = aws.client("iam"), {"RoleName": role.rpartition("/")[2], "PolicyName": "revoked"}
    iam.put_role_policy(**names, PolicyDocument=policy({"Effect": "Deny", "Action": action, "Resource": "*"}))
    try:
        yield
    finally:
        iam.delete_role_policy(**names)


def test_an_upgrade_keeps_the_url_keys_secrets_history_and_hits(released, stack):
    agent, shop = released.agent, released.shop
    assert stack.json("GET", "/admin/v1/schedules")["items"]
    assert (stack.outputs["Url"], stack.variables["TOOLSTASH_HISTORY_DAYS"]) == (released.url, "7")

    history = [call["id"] for call in agent.admin("GET", "/calls")["items"]]
    hits = [agent.call(call["tool"]) for call in released.calls]
    agent.gateway("POST", "/tools/read/calls", {"refresh": True})

    assert history == [call["id"] for call in reversed(released.calls)]
    assert statuses(*hits) == ["hit", "hit"]
    assert [hit["result"] for hit in hits] == [call["result"] for call in released.calls]
    assert [seen.headers["X-Key"] for seen in shop.seen("/order")] == ["a-secret-value"] * 2


def test_an_upgrade_replaces_only_the_layer_and_the_permissions(released, stack):
    """MiniStack would change in place much that CloudFormation replaces."""
    replaced = released.template.replaced_by(stack.template)
    assert replaced == {"AWS::Lambda::LayerVersion", "AWS::Lambda::Permission"}


def test_the_layer_is_the_same_from_a_wheel_as_from_the_checkout(stack, layer):
    deployed = stack.template.asset(stack.template.one("Lambda::LayerVersion")["Content"])
    assert filecmp.cmp(deployed, layer, shallow=False)


@pytest.mark.parametrize("module", ["toolstash", "aws_lambda_powertools", "msgspec", "pynamodb", "quickjs"])
def test_handlers_can_import_only_from_the_layer(stack, module):
    bare = subprocess.run([ENVIRONMENT / "bin/python", "-I", "-c", f"import {module}"], capture_output=True)
    assert b"ModuleNotFoundError" in bare.stderr


def test_a_grant_that_is_taken_away_is_missed(stack, shop):
    agent = stack.agent("revoked", tools={"read": get(shop)})
    with denied(stack.aws, "toolstash-gateway", "dynamodb:BatchWriteItem"):
        agent.call("read")

    assert {refusal[:2] for refusal in stack.take_refusals()} == {("gateway", "dynamodb")}


@in_each_function
def test_tools_cannot_invoke_the_admin_function_or_an_unlisted_one(stack, runner):
    create_function(stack, f"unlisted-{runner}")
    action = {"type": "object", "properties": {"action": {"type": "string"}}}
    tools = {
        "own": {"lambda": {"function": "toolstash-admin"}, "parameters": action},
        "unlisted": {"lambda": {"function": f"unlisted-{runner}"}},
    }
    agent = stack.agent(f"refused_{runner}", runner, tools=tools)

    calls = [agent.attempt("own", action="create_admin_key"), agent.attempt("unlisted")]

    assert [call["status"] for call in calls] == ["failed", "failed"]
    assert [refusal[:2] for refusal in stack.take_refusals()] == [(runner, "lambda")] * 2


@in_each_function
def test_a_person_connects_an_account_whose_token_is_then_renewed(stack, shop, runner):
    provider = Provider(shop)
    upstreams = {"shop": {"url": f"{shop.url}/api", "oauth": provider.settings()}}
    tools = {"me": {"http": {"upstream": "shop"}, "reuse": {"ttl": 600}}}
    agent = stack.agent(f"oauth_{runner}", runner, secrets={"app": {}}, upstreams=upstreams, tools=tools)
    agent.set_secret("app", CLIENT_SECRET)

    link = agent.attempt("me")["error"]["connect_url"]
    opened = stack.http.get(f"/v1/{link.partition('/v1/')[2]}")
    callback = provider.consent(opened.headers["Location"], "ann")
    code = code_in(stack.http.get(f"/v1/{callback.partition('/v1/')[2]}").text)
    agent.gateway("POST", "/connections/shop/confirm", {"code": code})
    provider.access.clear()
    calls = [agent.call("me") for _ in range(2)]

    assert link.partition("://")[2].startswith(stack.outputs["Url"].partition("://")[2])
    assert (statuses(*calls), calls[1]["result"]) == (["miss", "hit"], {"user": "ann"})
    assert len(provider.renewals()) == 1
    assert agent.gateway("DELETE", "/connections/shop") == {"revoked": True}


@in_each_function
def test_a_write_makes_a_stored_result_miss(stack, shop, runner):
    write = {"http": {"method": "POST", "url": shop.url}}
    agent = stack.agent(f"write_{runner}", runner, tools={"read": get(shop), "write": write})

    calls = [agent.call(tool) for tool in ("read", "read", "write", "read")]

    assert statuses(*calls) == ["miss", "hit", "bypass", "miss"]
    assert calls[-1]["result"] == {"run": 3}


@in_each_function
def test_large_values_go_through_s3(stack, shop, runner):
    shop.on("/order", LARGE)
    read = get(shop, method="POST") | {"parameters": NOTE}
    outer = {"code": {"source": "return tools.read(args)", "tools": ["read"]}, "parameters": NOTE}
    agent = stack.agent(f"large_{runner}", runner, description=LARGE, tools={"read": read, "outer": outer})

    miss, hit = agent.call("read", note=LARGE), agent.call("outer", note=LARGE)

    assert miss["result"] == hit["result"] == LARGE
    assert len(shop.requests) == 1
    assert agent.admin("GET", f"/calls/{miss['id']}")["arguments"] == {"note": LARGE}
    objects = {(request.method, request.target.split("/")[2]) for request in stack.requests(runner, "s3")}
    assert {("PUT", "results"), ("GET", "results"), ("PUT", "history")} <= objects


@in_each_function
def test_a_secret_and_a_jwt_reach_the_upstream(stack, shop, runner):
    headers = {"Authorization": "Bearer ${cache:token}", "X-Key": "${secret:signing_key}"}
    agent = stack.agent(f"signed_{runner}", runner, tools={"read": get(shop, headers=headers)}, **SIGNING)
    agent.set_secret("signing_key", SIGNING_KEY)

    agent.call("read")

    (request,) = shop.requests
    assert request.headers["X-Key"] == SIGNING_KEY
    assert "exp" in jwt.decode(
        request.headers["Authorization"].removeprefix("Bearer "), SIGNING_KEY, ["HS256"]
    )


@in_each_function
def test_a_credential_saves_its_rotated_refresh_token(stack, shop, runner):
    shop.on("/token", lambda seen: {"access_token": "access-1", "refresh_token": seen.form["token"] + "+"})
    exchange = {
        "http": {"method": "POST", "url": f"{shop.url}/token", "form": {"token": "${secret:refresh}"}},
        "reuse": {"cache": "oauth"},
        "saves": {"refresh": "/refresh_token"},
    }
    read = {"http": {"url": shop.url, "headers": {"Authorization": "Bearer ${cache:oauth/access_token}"}}}
    agent = stack.agent(
        f"oauth_{runner}",
        runner,
        secrets={"refresh": {}},
        caches={"oauth": {"description": "The token reply", "ttl": 600, "credential": True}},
        tools={"exchange": exchange, "read": read},
    )
    agent.set_secret("refresh", "refresh-token")

    agent.call("read")
    agent.admin("POST", "/caches/oauth/clear")
    agent.call("read")

    assert [seen.form["token"] for seen in shop.seen("/token")] == ["refresh-token", "refresh-token+"]
    assert shop.requests[-1].headers["Authorization"] == "Bearer access-1"


@in_each_function
def test_a_code_tool_calls_a_lambda_tool(stack, runner):
    create_function(stack, f"toolstash-echo-{runner}")
    tools = {
        "echo": {"lambda": {"function": f"toolstash-echo-{runner}"}, "parameters": NOTE},
        "script": {
            "code": {"source": "return (await tools.echo({note: `${6 * 7}`})).echo", "tools": ["echo"]}
        },
    }
    agent = stack.agent(f"kinds_{runner}", runner, tools=tools)

    assert agent.call("script")["result"] == {"note": "42"}


@pytest.mark.parametrize("runner", ["gateway", "worker"])
def test_conversations_and_idempotency_keys_are_kept(stack, shop, runner):
    agent = stack.agent(
        f"talk_{runner}", runner, tools={"write": {"http": {"method": "POST", "url": shop.url}}}
    )
    headers = {"Toolstash-Conversation": "conversation-1", "Idempotency-Key": "once"}

    first, repeat = agent.call("write", headers), agent.call("write", headers)

    assert (repeat["id"], repeat["result"], len(shop.requests)) == (first["id"], {"run": 1}, 1)
    assert [entry["tool"] for entry in agent.gateway("GET", "/context", headers=headers)["entries"]] == [
        "write"
    ]
    agent.gateway("DELETE", "/context", headers=headers)
    assert agent.gateway("GET", "/context", headers=headers)["entries"] == []


def test_the_worker_fetches_ahead_with_an_agents_key(stack, shop):
    shop.on("/list", {"notes": ["one", "two"]})
    rule = {"tool": "read", "arguments": "result.notes[].{note: @}"}
    tools = {"list": get(shop, "/list") | {"prefetch": [rule]}, "read": get(shop) | {"parameters": NOTE}}
    agent = stack.agent("ahead", tools=tools)

    def prefetched():
        # A worker that starts cold on a busy machine may come too late, and each hit sends another.
        agent.call("list")
        return agent.admin("GET", "/stats")["total"]["prefetched"] == 2

    eventually(prefetched, 120)
    assert agent.call("read", note="two")["cache"]["prefetched"]
    assert (len(shop.seen("/order")), agent.admin("GET", "/stats")["total"]["prefetches_used"]) == (2, 1)


def test_an_approved_call_runs_in_the_worker(stack, shop):
    agent = stack.agent(
        "approval", tools={"write": {"http": {"method": "POST", "url": shop.url}, "approval": True}}
    )
    approved, denied = agent.attempt("write"), agent.attempt("write")
    assert (approved["status"], shop.requests) == ("awaiting_approval", [])

    agent.admin("POST", f"/calls/{approved['id']}/approve")
    agent.admin("POST", f"/calls/{denied['id']}/deny")

    assert agent.gateway("GET", f"/calls/{approved['id']}?wait=25")["result"] == {"run": 1}
    assert agent.gateway("GET", f"/calls/{denied['id']}")["status"] == "denied"
    assert stack.requests("worker", "dynamodb")


def test_a_waiting_call_is_announced_to_a_subscribed_queue(aws, stack, shop):
    sqs, topic = aws.client("sqs"), stack.outputs["ApprovalTopic"]
    queue = sqs.create_queue(QueueName="approvers")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    from_sns = {"Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage", "Resource": arn}
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"Policy": policy({"Effect": "Allow", **from_sns})})
    aws.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
    refund = {"parameters": NOTE, "http": {"method": "POST", "url": shop.url}, "approval": True}
    agent = stack.agent("announced", grant=ANYONE, tools={"refund": refund})

    call = agent.attempt("refund", as_person("ann-lee"), note="private words")

    [received] = eventually(lambda: sqs.receive_message(QueueUrl=queue).get("Messages"), seconds=30)
    link = f"{stack.outputs['Url']}/console/#/announced/history/{call['id']}"
    assert link in json.loads(received["Body"])["Message"]
    assert not re.search("ann-lee|private words", received["Body"])

    with denied(aws, "toolstash-gateway", "sns:Publish"):
        unannounced = agent.attempt("refund", as_person("ann-lee"))
    assert unannounced["status"] == "awaiting_approval"
    assert {(job, service) for job, service, _ in stack.take_refusals()} == {("gateway", "sns")}


def test_an_operator_clears_reads_the_history_and_revokes_a_key(stack, shop):
    agent = stack.agent("operated", tools={"read": get(shop)})
    agent.call("read")
    agent.admin("POST", "/tools/read/clear")
    cleared = agent.call("read")
    agent.gateway("POST", "/invalidate", {})
    invalidated = agent.call("read")

    assert [call["cache"]["reason"] for call in (cleared, invalidated)] == ["cleared", "invalidated"]
    assert len(agent.admin("GET", "/calls")["items"]) == 3
    (key,) = agent.admin("GET", "/keys")["items"]
    agent.admin("DELETE", f"/keys/{key['id']}")
    assert stack.request("GET", "/v1/agents/operated/tools", key=agent.key).status_code == 401


def test_a_turn_misses_and_then_hits(stack, shop):
    agent = stack.agent("turns", tools={"read": get(shop) | {"parameters": NOTE}})
    turn = {"calls": [{"tool": "read", "arguments": {"note": note}} for note in "abc"]}

    misses, hits = (agent.gateway("POST", "/calls", turn)["items"] for _ in range(2))

    assert (statuses(*misses), statuses(*hits)) == (["miss"] * 3, ["hit"] * 3)
    assert len(shop.requests) == 3
    assert len(agent.admin("GET", "/calls")["items"]) == 6


@in_each_function
def test_a_limit_lets_only_its_runs_through(stack, shop, runner):
    limited = {"http": {"url": shop.url}, "limit": {"runs": 2, "seconds": 600}}
    agent = stack.agent(f"limited_{runner}", runner, tools={"read": limited})

    calls = [agent.attempt("read") for _ in range(3)]

    assert [call["status"] for call in calls] == ["succeeded", "succeeded", "failed"]
    assert (calls[-1]["error"]["code"], len(shop.requests)) == ("rate_limited", 2)


def erase(agent, person):
    return agent.admin("POST", "/erase", {"environment": "production", "account": "acme", "person": person})


def counts_when_done(agent, erasure):
    def is_done():
        report = agent.admin("GET", f"/erase/{erasure['id']}")
        return report["status"] == "done" and report["counts"]

    return eventually(is_done, seconds=90)


def test_an_erasure_leaves_nothing_of_a_person_and_everyone_else_their_hits(stack, shop):
    shop.on("/order", LARGE)
    tools = {
        "read": get(shop, headers={"X-Key": "${secret:own}"}) | {"reads": ["order"]},
        "write": {"http": {"method": "POST", "url": f"{shop.url}/write"}, "writes": ["note"]},
    }
    agent = stack.agent("erasing", grant=ANYONE, secrets={"own": {"per": "person"}}, tools=tools)

    def owned():
        """Items of accounts and people, and objects of calls. The schedules store neither meanwhile."""
        items = [item for item in stack.items() if "/" in item.get("whose", {}).get("S", "")]
        keys = {(item["pk"]["S"], item["sk"]["S"]) for item in items}
        return keys | {key for prefix in layout.CALL_OBJECTS for key in stack.objects(prefix)}

    for person in ("bob", "ann"):
        everyone_elses, headers = owned(), as_person(person)
        agent.set_secret("own", f"a-secret-of-{person}", account="acme", person=person)
        agent.call("write", headers | {"Idempotency-Key": "once", "Toolstash-Conversation": "one"})
        # The second result takes the place of the first, whose object stays in the bucket.
        for _ in range(2):
            agent.gateway("POST", "/tools/read/calls", {"refresh": True}, headers)

    counts = counts_when_done(agent, erase(agent, "ann"))

    assert owned() == everyone_elses
    assert {kind for kind, count in counts.items() if not count} == {"values"}
    assert counts["objects"] >= 2
    assert "Scan" in {request.operation for request in stack.requests("worker", "dynamodb")}
    assert statuses(agent.call("read", as_person("bob"))) == ["hit"]


def test_the_rollup_starts_a_sweep_that_never_began_and_it_erases_the_first_releases_history(stack, released):
    def a_sweep_has_begun():
        stack.invoke("toolstash-rollup")
        return stack.requests("rollup", "lambda")

    with denied(stack.aws, "toolstash-admin", "lambda:InvokeFunction"):
        erasure = erase(released.leaver, "ann")
    assert [refusal[:2] for refusal in stack.take_refusals()] == [("admin", "lambda")]

    eventually(a_sweep_has_begun, seconds=90)

    assert counts_when_done(released.leaver, erasure)["history"] == 1
    assert released.leaver.admin("GET", "/calls")["items"] == []


def test_tools_are_imported_from_a_url(stack, shop):
    shop.on("/openapi.yaml", Reply(OPENAPI.encode()))
    agent = stack.agent("importing")

    agent.admin("POST", "/import", {"kind": "openapi", "as": "shop", "source": f"{shop.url}/openapi.yaml"})

    assert agent.call("getOrder")["status"] == "succeeded"
    assert len(shop.seen("/order")) == 1


def test_a_webhook_needs_no_key(stack, shop):
    webhooks = {"shop": {"signature": "github", "secret": "hook"}}
    agent = stack.agent("hooked", secrets={"hook": {}}, webhooks=webhooks, tools={"read": get(shop)})
    agent.set_secret("hook", SIGNING_KEY)
    agent.call("read")
    headers = {"X-Hub-Signature-256": "sha256=" + hmac.new(SIGNING_KEY.encode(), b"{}", "sha256").hexdigest()}

    assert stack.http.post("/v1/agents/hooked/webhooks/shop", content=b"{}", headers=headers).is_success
    assert agent.call("read")["cache"]["reason"] == "invalidated"


def test_an_operator_tries_a_draft_rolls_back_and_replaces_an_admin_key(stack, shop):
    agent = stack.agent("changed", tools={"read": get(shop)})
    draft = {"tools": {"read": get(shop, "/new") | {"tests": [{"name": "runs"}]}}}
    assert agent.admin("POST", "/tools/read/test", {"definition": draft})["items"][0]["passed"]
    agent.admin("PUT", "", draft)

    assert agent.admin("POST", "/rollback")["restored"] == 1
    stack.json("DELETE", f"/admin/v1/keys/{stack.json('POST', '/admin/v1/keys')['id']}")


def test_a_client_finds_the_issuer(stack):
    stack.agent("staffed", sign_in={"staff": {"issuer": "https://login.example", "audience": "toolstash"}})
    found = stack.http.get("/.well-known/oauth-protected-resource/v1/agents/staffed/mcp").json()
    assert found["authorization_servers"] == ["https://login.example"]


def test_a_deleted_agent_leaves_no_definition_in_the_bucket(stack, shop):
    before = stack.objects("definitions/")
    agent = stack.agent("doomed", description=LARGE, tools={"read": get(shop)}, **SIGNING)
    agent.set_secret("signing_key", SIGNING_KEY)
    agent.call("read")
    assert len(stack.objects("definitions/") - before) == 1

    agent.admin("DELETE", "")

    assert stack.objects("definitions/") == before
    assert "doomed" not in [item["name"] for item in stack.json("GET", "/admin/v1/agents")["items"]]


def test_the_console_and_both_openapi_documents_are_served(stack):
    assert stack.http.get("/").next_request.url.path == "/console/"
    page = stack.http.get("/console/", follow_redirects=True)
    assert page.status_code == 200
    assert "Content-Security-Policy" in page.headers
    assert "<svg" in stack.http.get("/console/icon.svg").text
    assert all(stack.http.get(f"{api}/openapi.json").json()["paths"] for api in ("/v1", "/admin/v1"))


def test_the_rotator_records_a_token_that_it_cannot_sign(stack):
    agent = stack.agent("keyless", **SIGNING)
    stack.invoke("toolstash-rotator")
    (token,) = agent.admin("GET", "/jwts")["items"]
    assert "signing_key" in token["renewals"][0]["error"]


def test_the_rule_renews_a_token_with_no_call_made(idle):
    agent, first = idle

    def a_new_token():
        value = agent.admin("GET", "/caches/token/value")["value"]
        return value != first and value

    issued = [claims(token)["iat"] for token in (first, eventually(a_new_token, seconds=150))]

    assert issued[1] >= issued[0] + 30
    assert agent.admin("GET", "/calls")["items"] == []


def claims(token):
    return jwt.decode(token, SIGNING_KEY, ["HS256"], {"verify_exp": False})


def test_the_rollup_stores_totals_that_statistics_then_use(stack, released):
    """Of the oldest calls, because it leaves recent ones alone."""

    def totals_are_stored():
        stack.invoke("toolstash-rollup")
        return stack.aws.client("dynamodb").scan(
            TableName=stack.variables["TOOLSTASH_TABLE"],
            FilterExpression="begins_with(pk, :statistics) AND pk <> :last_run",
            ExpressionAttributeValues={
                ":statistics": {"S": layout.STATISTICS},
                ":last_run": {"S": schedules.ADDRESSES["rollup"].pk},
            },
        )["Count"]

    eventually(totals_are_stored, seconds=120)

    counted = sum(item["calls"] for item in released.agent.admin("GET", "/stats")["items"])
    assert counted == len(released.agent.admin("GET", "/calls")["items"])


@pytest.mark.parametrize("name", ["wheel", "git", "Shop"])
def test_from_an_installed_package_a_clean_doctor_then_a_miss_and_a_hit(installed, name, shop):
    project = installed[name]
    report = project.json("doctor")
    (project.folder / "shop.json").write_text(json.dumps({"agent": "shop", "tools": {"read": get(shop)}}))
    project.toolstash("apply", "shop.json")

    miss, hit = (project.json("call", "read", "--agent", "shop") for _ in range(2))

    assert {item["status"] for item in report["items"]} == {"passed"}
    assert statuses(miss, hit) == ["miss", "hit"]
    assert miss["result"] == hit["result"] == {"run": 1}


def test_a_tool_invokes_the_function_that_the_users_app_passed(installed):
    project = installed["Shop"]
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}}
    tool = {"lambda": {"function": "shop-orders"}, "parameters": parameters}
    (project.folder / "orders.json").write_text(json.dumps({"agent": "orders", "tools": {"get": tool}}))
    project.toolstash("apply", "orders.json")

    assert project.json("call", "get", "id=A1", "--agent", "orders")["result"] == {"order": "A1"}


def failures(project, code=1):
    items = project.json("doctor", code=code)["items"]
    return {item["name"]: f"{item['cause']} {item['advice']}" for item in items if item["status"] == "failed"}


def test_doctor_names_a_missing_grant(aws, stack, installed):
    with denied(aws, "git-gateway", "s3:PutObject"):
        found = failures(installed["git"])

    assert list(found) == ["value in S3"]
    assert "gateway function's role lacks a grant (s3:PutObject)" in found["value in S3"]
    assert {refusal[:2] for refusal in stack.take_refusals()} == {("gateway", "s3")}


def test_doctor_names_a_route_that_answers_500(aws, installed):
    """MiniStack doesn't check invoke permissions, so here the function can't start instead."""
    aws.client("lambda").update_function_configuration(FunctionName="git-gateway", Handler="handler.missing")

    found = failures(installed["git"])

    assert list(found) == ["agent key"]
    assert re.search(r"GET /v1/agents/\w+/tools answered 50[02]", found["agent key"])
    assert "API Gateway couldn't run the gateway function" in found["agent key"]


def test_doctor_names_a_schedule_that_is_off(aws, installed):
    rotator = aws.client("lambda").get_function_configuration(FunctionName="toolstash-rotator")
    events = aws.client("events")
    (rule,) = events.list_rule_names_by_target(TargetArn=rotator["FunctionArn"])["RuleNames"]
    events.disable_rule(Name=rule)

    def failures_ten_minutes_later():
        aws.client("dynamodb").update_item(
            TableName=rotator["Environment"]["Variables"]["TOOLSTASH_TABLE"],
            Key={name: {"S": part} for name, part in schedules.ADDRESSES["rotator"]._asdict().items()},
            UpdateExpression="ADD #at :back",
            ExpressionAttributeNames={"#at": "at"},
            ExpressionAttributeValues={":back": {"N": "-600"}},
        )
        return failures(installed["wheel"], code=None)

    # A run may have been under way when the rule went off.
    found = eventually(failures_ten_minutes_later, seconds=60)

    assert list(found) == ["rotator schedule"]
    assert "Its EventBridge rule is off" in found["rotator schedule"]


def test_destroying_the_stack_keeps_the_table_bucket_and_key(stack):
    kept, client = stack.variables, stack.aws.client

    stack.aws.cdk("destroy", "--force", "--app", str(stack.template.path.parent))

    assert "toolstash-gateway" not in [
        item["FunctionName"] for item in client("lambda").list_functions()["Functions"]
    ]
    assert client("dynamodb").scan(TableName=kept["TOOLSTASH_TABLE"])["Count"] > 0
    assert client("s3").list_objects_v2(Bucket=kept["TOOLSTASH_BUCKET"])["KeyCount"] > 0
    assert client("kms").describe_key(KeyId=kept["TOOLSTASH_KMS_KEY"])["KeyMetadata"]["KeyState"] == "Enabled"
