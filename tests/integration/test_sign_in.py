"""Access tokens as agent keys."""

import base64
import json
import subprocess
import sys
import time

import pytest
import yaml
from joserfc import jwk

from tests.support.issuers import RSA_KEY, ScriptedIssuer
from tests.support.manual import blocks, page
from tests.support.stack import http_event
from tests.support.tools import read, served
from tests.support.upstream import Reply
from toolstash.cli.changes import changes
from toolstash.definitions.files import read_agent_file

EC_KEY = jwk.ECKey.generate_key("P-256", {"kid": "second"})
PLAIN = {"typ": "JWT"}
MANUALS_ENDPOINT = "https://tools.example.com/v1/agents/support/mcp"


@pytest.fixture
def issuer(upstream):
    return ScriptedIssuer(upstream)


@pytest.fixture
def allow(stack, upstream, issuer):
    def apply(**settings):
        staff = {"issuer": issuer.url, "audience": "toolstash", "same_people": True, **settings}
        tools = {"get_order": read(upstream), "other": read(upstream)}
        stack.apply(sign_in={"staff": staff}, tools=tools, environments={"production": {}, "staging": {}})

    stack.restart()
    apply()
    return apply


def call(stack, token, tool="get_order", **scope):
    return stack.gateway("POST", f"/tools/{tool}/calls", key=token, **scope)


def whose(stack, token):
    return stack.admin("GET", f"/calls/{stack.call('get_order', key=token)['id']}").json["scope"]


def test_a_token_is_its_own_person_and_goes_nowhere(stack, upstream, issuer, allow):
    allow(environment="staging", account={"claim": "org_id"})
    alice, bob = issuer.token(org_id="acme"), issuer.token(org_id="acme", sub="bob")

    assert [served(stack.call("get_order", key=each)) for each in (alice, bob, alice)] == [
        "cold",
        "cold",
        "hit",
    ]
    assert whose(stack, alice) == {"environment": "staging", "account": "acme", "person": "staff:alice"}
    assert alice.rpartition(".")[2] not in repr(
        [stack.raw_items(), [str(r.headers) for r in upstream.requests]]
    )
    for other in ({"person": "staff:bob"}, {"account": "other"}, {"environment": "production"}):
        assert call(stack, alice, **other).status == 403


def test_a_token_can_only_call_and_only_its_tools(stack, issuer, allow):
    allow(tools=["get_*"])
    token = issuer.token()

    assert [tool["name"] for tool in stack.gateway("GET", "/tools", key=token).json["items"]] == ["get_order"]
    assert call(stack, token, "other").status == 404
    assert stack.gateway("POST", "/invalidate", key=token).status == 403
    assert {stack.admin("GET", path, key=token).status for path in ("/calls", "/tools", "/keys")} == {403}
    assert stack.admin("GET", "", key=token).status == 401


def test_removing_a_sign_in_shuts_its_people_out_at_once(stack, upstream, issuer, allow):
    assert call(stack, issuer.token()).status == 200
    stack.apply(tools={"get_order": read(upstream)})
    assert call(stack, issuer.token()).status == 401


def test_a_backends_name_for_someone_cannot_pass_for_a_person_who_signs_in(stack, issuer, allow):
    stack.call("get_order", key=issuer.token())
    backend, trusted = stack.new_key(person="*"), stack.new_key(person="*", can=["call", "impersonate"])

    assert call(stack, backend, person="staff:alice").status == 403
    assert served(stack.call("get_order", key=backend, person="alice")) == "cold"
    assert served(stack.call("get_order", key=trusted, person="staff:alice")) == "hit"


def test_a_backend_cannot_pass_for_a_person_of_a_sign_in_that_was_deleted(stack, upstream, issuer, allow):
    stack.call("get_order", key=issuer.token())
    stack.apply(tools={"get_order": read(upstream)})

    assert call(stack, stack.new_key(person="*"), person="staff:alice").status == 403


def staff(stack, **edits):
    """The stored definition, with those changes to its sign-in."""
    definition = stack.admin("GET", "").json
    return definition | {"sign_in": {"staff": definition["sign_in"]["staff"] | edits}}


OTHER_PEOPLE = [
    ({"issuer": "https://other.example"}, "sign_in.staff.issuer"),
    ({"person": {"claim": "number"}}, "sign_in.staff.person.claim"),
]


@pytest.mark.parametrize(("change", "place"), OTHER_PEOPLE)
@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_a_sign_ins_name_is_never_given_to_other_people(stack, allow, change, place, is_deleted_first):
    edited = staff(stack, **change)
    if is_deleted_first:
        stack.apply(tools=edited["tools"])
        stack.apply()
    before = stack.admin("GET", "").json

    for method, path in (("PUT", ""), ("PUT", "?keep_results=true"), ("POST", "/check")):
        [error] = stack.admin(method, path, edited).json["errors"]
        assert error["place"] == place
        assert "a new name, such as `staff_2`" in error["message"]
    assert stack.admin("GET", "").json == before


def test_a_new_issuer_gets_the_old_ones_results_only_for_the_same_people(stack, upstream, issuer, allow):
    new = ScriptedIssuer(upstream, "/new")
    stack.call("get_order", key=issuer.token(sub="1"))
    moved = staff(stack, issuer=new.url)

    stack.apply(**moved | {"sign_in": {"staff_2": moved["sign_in"]["staff"]}})
    assert served(stack.call("get_order", key=new.token(sub="1"))) == "cold"

    stack.apply(**moved | {"sign_in": {"staff": moved["sign_in"]["staff"] | {"same_people": True}}})
    same = stack.call("get_order", key=new.token(sub="1"))
    assert (served(same), same["result"]) == ("hit", {"run": 3})


@pytest.mark.parametrize("level", ["person", "account"])
@pytest.mark.parametrize("claim", ["email", "preferred_username", "name"])
def test_a_claim_that_people_can_edit_names_nobody(stack, level, claim):
    sign_in = {"issuer": "https://id.example", "audience": "toolstash", level: {"claim": claim}}

    refused = stack.admin("PUT", "", {"sign_in": {"staff": sign_in}})

    assert [error["path"] for error in refused.json["errors"]] == [["sign_in", "staff", level, "claim"]]


def test_same_people_speaks_for_one_edit(stack, allow):
    moved = staff(stack, issuer="https://second.example", same_people=True)
    stored = stack.apply(**moved)

    assert stack.admin("PUT", "", staff(stack, issuer="https://third.example")).status == 422
    assert changes(stored, moved) == []


def test_a_rollback_to_another_issuer_must_say_so_too(stack, issuer, allow):
    stack.apply(**staff(stack, issuer="https://second.example", same_people=True))
    by_builder = {"name": "rollback", "arguments": {"agent": stack.agent, "version": 1}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": by_builder}

    assert stack.admin("POST", "/rollback", {"force": True}).status == 422
    assert (
        "a new name" in stack.request("POST", "/admin/v1/mcp", request).json["result"]["content"][0]["text"]
    )
    assert call(stack, issuer.token()).status == 401
    assert stack.admin("POST", "/rollback", {"same_people": True}).status == 200
    assert call(stack, issuer.token()).status == 200


COGNITO = {
    "header": {"typ": None},
    "aud": None,
    "client_id": "app",
    "token_use": "access",
    "scope": "api/call",
}
AUTH0 = {"header": PLAIN, "aud": ["toolstash", "https://t.example/userinfo"], "azp": "app", "sub": "auth0|1"}
ENTRA = {"header": PLAIN, "azp": "app", "azpacr": "0", "tid": "tenant", "oid": "object"}
BY_OBJECT = {"account": {"claim": "tid"}, "person": {"claim": "oid"}, "scopes": ["Call"]}


@pytest.mark.parametrize(
    ("settings", "claims", "account", "person"),
    [
        ({"audience": None, "clients": ["app"], "scopes": ["api/call"]}, COGNITO, "default", "alice"),
        ({"account": {"claim": "org_id"}}, AUTH0 | {"org_id": "org_1"}, "org_1", "auth0|1"),
        (BY_OBJECT, ENTRA | {"scp": "Read Call"}, "tenant", "object"),
        (BY_OBJECT, ENTRA | {"roles": ["Call"]}, "tenant", "object"),
        ({"clients": ["app"]}, {"header": PLAIN, "appid": "app", "appidacr": "1"}, "default", "alice"),
        (
            {"clients": ["app"], "scopes": ["a"]},
            {"header": PLAIN, "cid": "app", "scp": ["a"]},
            "default",
            "alice",
        ),
        ({"account": "acme"}, {"header": PLAIN, "typ": "Bearer", "azp": "app"}, "acme", "alice"),
    ],
    ids=["Cognito", "Auth0", "Entra user", "Entra application", "Entra v1", "Okta", "Keycloak"],
)
def test_each_providers_shape_of_token_works(stack, issuer, allow, settings, claims, account, person):
    allow(**settings)
    scope = whose(stack, issuer.token(**claims))
    assert (scope["account"], scope["person"]) == (account, f"staff:{person}")


def test_an_issuer_may_end_in_a_slash_as_auth0s_does(stack, upstream, allow):
    auth0 = ScriptedIssuer(upstream, "/")
    allow(issuer=auth0.url)
    assert call(stack, auth0.token(**AUTH0)).status == 200
    assert call(stack, auth0.token(**AUTH0, iss=upstream.url)).status == 401


def unsigned(token):
    header = base64.urlsafe_b64encode(json.dumps({"alg": "none", "kid": "first"}).encode())
    return f"{header.decode().rstrip('=')}.{token.split('.')[1]}."


def test_a_bad_token_is_refused_with_its_cause_and_runs_nothing(stack, upstream, issuer, allow):
    token, now = issuer.token, int(time.time())
    shared_secret = jwk.OctKey.generate_key(256, {"kid": "first"})
    bad = [
        (token(iss=f"{upstream.url}/elsewhere"), "doesn't list"),
        (token(iss=[issuer.url]), "doesn't list"),
        (token(aud="another"), "another audience"),
        (token(aud=None), "another audience"),
        (unsigned(token()), "must be signed with"),
        (token(shared_secret, {"alg": "HS256"}), "must be signed with"),
        (token(EC_KEY, {"alg": "ES256", "kid": "first"}), "issuer's keys"),
        (token(jwk.RSAKey.generate_key(2048, {"kid": "first"})), "issuer's keys"),
        (token(exp=None), '"exp"'),
        (token(exp="never"), "not valid"),
        (token(exp=now - 1), "expired"),
        (token(nbf=now + 600), "not yet valid"),
        (token(header=PLAIN), "ID token"),
        (token(header=PLAIN, nonce="n", azp="app"), "ID token"),
        (token(header=PLAIN, azp="toolstash"), "ID token"),
        (token(header=PLAIN, token_use="id"), "ID token"),
        (token(header=PLAIN, typ="ID", azp="app"), "ID token"),
        (token(header={"typ": "logout+jwt"}), "not an access token"),
        (token(cnf={"jkt": "thumbprint"}), "bound to a key"),
        (token(sub=None), "`sub`"),
        (token(sub="a\nb"), "control characters"),
        ("a.b.c", "well-formed"),
        ("é.é.é", "well-formed"),
    ]
    for each, cause in bad:
        response = call(stack, each)
        assert (response.status, cause in response.json["detail"]) == (401, True), (cause, response.text)
    assert upstream.seen("/read") == upstream.seen("/elsewhere") == []


@pytest.mark.parametrize("org_id", [None, "", "*", ["a", "b"], True])
def test_a_token_that_names_no_one_account_is_refused(stack, issuer, allow, org_id):
    allow(account={"claim": "org_id"})
    assert call(stack, issuer.token(org_id=org_id), account="acme").status == 401


def test_a_token_of_another_client_or_with_too_few_scopes_is_refused(stack, issuer, allow):
    allow(clients=["app"], scopes=["a", "b"])
    assert call(stack, issuer.token(client_id="other", scope="a b")).status == 401
    refused = call(stack, issuer.token(client_id="app", scope="a"))
    assert refused.status == 403
    assert refused.headers["www-authenticate"] == 'Bearer error="insufficient_scope", scope="a b"'


def test_a_401_says_where_to_sign_in_and_what_to_ask_for(stack, issuer, allow):
    allow(scopes=["tools"], request_scopes=["api://app/tools"])
    host, path = (
        {"Host": "tools.example"},
        f"/.well-known/oauth-protected-resource/v1/agents/{stack.agent}/mcp",
    )
    directions = f'Bearer resource_metadata="https://tools.example{path}", scope="api://app/tools"'
    for token, error in (("", ""), (issuer.token(exp=1), ', error="invalid_token"')):
        for route in ("/mcp", "/tools/get_order/calls"):
            refused = stack.gateway("POST", route, {}, key=token, headers=host)
            assert (refused.status, refused.headers["www-authenticate"]) == (401, directions + error)
    assert stack.request("GET", path, key="").json["scopes_supported"] == ["api://app/tools"]
    assert 'scope="api://app/tools"' in call(stack, issuer.token()).headers["www-authenticate"]
    assert call(stack, issuer.token(scope="tools")).status == 200


@pytest.mark.parametrize("token", ["ya29.a0AfB_byC", "an-opaque-token", "a.b.c.d.e"])
def test_an_opaque_token_is_told_that_it_is_one(stack, allow, token):
    assert "opaque" in call(stack, token).json["detail"]


def test_an_access_token_may_have_a_nonce_as_azure_b2cs_do(stack, issuer, allow):
    assert call(stack, issuer.token(header=PLAIN, nonce="n", azp="app", scp="tools")).status == 200


def test_an_issuer_with_only_rfc_8414_metadata_works(stack, upstream, issuer, allow):
    upstream.on("/issuer/.well-known/openid-configuration", Reply(status=404))
    metadata = {"issuer": issuer.url, "jwks_uri": f"{upstream.url}/jwks"}
    upstream.on("/.well-known/oauth-authorization-server/issuer", metadata)
    assert call(stack, issuer.token()).status == 200


def test_a_new_key_is_fetched_and_a_withdrawn_one_stops_working(stack, issuer, allow):
    old, new = issuer.token(), issuer.token(EC_KEY, {"alg": "ES256"})
    assert call(stack, old).status == 200
    issuer.keys = [RSA_KEY, EC_KEY]
    stack.advance(10)
    assert [call(stack, each).status for each in (new, old)] == [200, 200]
    issuer.keys = [EC_KEY]
    stack.advance(601)
    assert [call(stack, each).status for each in (old, new)] == [401, 200]
    assert issuer.fetches == 3


def test_made_up_key_ids_cause_at_most_one_fetch_in_ten_seconds(stack, issuer, allow):
    began = time.time()
    assert {call(stack, issuer.token(header={"kid": f"made-up-{n}"})).status for n in range(30)} == {401}
    assert 1 <= issuer.fetches <= 1 + (time.time() - began) // 10
    assert call(stack, issuer.token()).status == 200


def test_known_keys_outlast_the_issuers_outage_for_a_day(stack, upstream, issuer, allow):
    call(stack, issuer.token())
    upstream.on("/jwks", Reply(status=500))
    stack.advance(3600)
    assert [call(stack, issuer.token()).status for _ in range(3)] == [200] * 3
    assert issuer.fetches == 2
    stack.advance(86_400)
    refused = call(stack, issuer.token())
    assert (refused.status, "HTTP 500" in refused.json["detail"]) == (503, True)


def test_keys_are_fetched_through_the_address_guard(stack, upstream, issuer, allow, monkeypatch):
    monkeypatch.delenv("TOOLSTASH_ALLOWED_NETWORKS")
    stack.restart()
    assert (call(stack, issuer.token()).status, upstream.requests) == (503, [])
    stack.restart()


def test_a_configuration_that_names_another_issuer_is_not_trusted(stack, upstream, issuer, allow):
    other = {"issuer": f"{upstream.url}/other", "jwks_uri": f"{upstream.url}/jwks"}
    upstream.on("/issuer/.well-known/openid-configuration", other)
    assert "another issuer" in call(stack, issuer.token()).json["detail"]


def test_clients_find_the_issuer_without_a_key(stack, issuer, allow):
    path = f"/v1/agents/{stack.agent}/mcp"

    def discover():
        target = f"/.well-known/oauth-protected-resource{path}"
        return stack.request("GET", target, key="", headers={"Host": "tools.example"})

    allow(scopes=["tools"])
    found = discover().json
    assert found["resource"] == f"https://tools.example{path}"
    assert (found["authorization_servers"], found["scopes_supported"]) == ([issuer.url], ["tools"])
    stack.apply()
    assert discover().status == 404


def test_a_hit_takes_two_store_requests_and_none_of_the_issuer(stack, upstream, issuer, allow):
    key = stack.new_key(tools=["get_*"], expires_at="2999-01-01T00:00:00Z")
    for first, second in ((key, key), (issuer.token(jti="1"), issuer.token(jti="2"))):
        stack.call("get_order", key=first)
        sent, made = len(upstream.requests), len(stack.aws_requests)
        assert served(stack.call("get_order", key=second)) == "hit"
        assert [request.operation for request in stack.aws_requests[made:]] == [
            "BatchGetItem",
            "BatchWriteItem",
        ]
        assert len(upstream.requests) == sent


_COLD_HIT = """
import json, sys, types
from functions.gateway.handler import handler
context = types.SimpleNamespace(aws_request_id="1", get_remaining_time_in_millis=lambda: 30_000)
print(json.dumps([handler(json.loads(sys.argv[1]), context)["body"], list(sys.modules)]))
"""


def test_a_cold_hit_with_a_key_imports_no_jwt_code(stack, allow):
    key = stack.new_key()
    stack.call("get_order", key=key)
    target = f"/v1/agents/{stack.agent}/tools/get_order/calls"
    event = json.dumps(http_event("POST", target, {"Authorization": f"Bearer {key}"}, None))
    output = subprocess.check_output([sys.executable, "-c", _COLD_HIT, event], text=True)
    body, modules = json.loads(output.splitlines()[-1])

    assert served(json.loads(body)) == "hit"
    unwanted = {"jwt", "cryptography", "toolstash.services.auth.sign_in"}
    assert not unwanted & set(modules)


@pytest.mark.parametrize(
    ("settings", "place", "message"),
    [
        ({"audience": None}, "", "`audience` or `clients`"),
        ({"issuer": "http://login.example"}, ".issuer", "https://"),
        ({"issuer": "https://login.example/.well-known/openid-configuration"}, ".issuer", "leave out"),
        ({"environment": "prod"}, ".environment", "no environment"),
        ({"account": "*"}, ".account", "can't be `*`"),
        ({"account": {"clam": "org_id"}}, ".account", "{claim: org_id}"),
        ({"person": "sub"}, ".person", "an object"),
        ({"scopes": ["a b"]}, ".scopes", "one scope"),
        ({"tools": ["a, b"]}, ".tools", "tool's name"),
        ({"audiance": "a"}, ".audiance", '"audience"'),
    ],
)
def test_a_faulty_sign_in_is_refused_with_its_place(stack, settings, place, message):
    staff = {"issuer": "https://login.example", "audience": "toolstash", **settings}
    [error] = stack.admin("PUT", "", {"sign_in": {"staff": staff}}).json["errors"]
    assert error["place"].startswith(f"sign_in.staff{place}")
    assert message in error["message"]


@pytest.mark.parametrize(
    ("recipe", "claims"),
    [
        (1, {"aud": "APP_CLIENT_ID", "azp": "app", "scp": "tools", "tid": "tenant", "oid": "object"}),
        (2, {"client_id": "APP_CLIENT_ID", "token_use": "access", "scope": f"{MANUALS_ENDPOINT}/tools"}),
    ],
    ids=["Entra", "Cognito"],
)
def test_the_manuals_recipes_admit_their_providers_tokens(stack, issuer, allow, recipe, claims):
    settings = yaml.safe_load(blocks(page("sign-in.md"), "yaml")[recipe])["sign_in"]["staff"]
    allow(**{"audience": None, **settings, "issuer": issuer.url})
    assert f'scope="{MANUALS_ENDPOINT}/tools"' in call(stack, "").headers["www-authenticate"]
    assert call(stack, issuer.token(header=PLAIN, **claims)).status == 200


def test_the_manuals_agent_works(stack, upstream, issuer, tmp_path):
    file, [text, *_] = tmp_path / "agent.yaml", blocks(page("sign-in.md"), "yaml")
    file.write_text(
        text.replace("https://login.example", issuer.url).replace("https://api.shop.example", upstream.url)
    )
    applied = stack.apply(**read_agent_file(file).document | {"agent": stack.agent})
    token = issuer.token(aud=applied["sign_in"]["staff"]["audience"], scope="tools", org_id="acme")

    stack.call("get_profile", key=token)
    assert upstream.seen("/staff")[0].query == {"id": "staff:alice"}
