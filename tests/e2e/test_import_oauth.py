"""toolstash import openapi --oauth."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.oauth_provider import Provider
from tests.support.terminal import Terminal
from tests.support.upstream import Reply

URLS = {"authorizationUrl": "/oauth/authorize", "tokenUrl": "https://auth.example/token"}
KEY = {"type": "apiKey", "in": "header", "name": "X-App-Key"}
PATHS = {
    "/issues": {
        "get": {
            "operationId": "listIssues",
            "security": [{"token": []}, {"login": ["issues:read"]}],
            "parameters": [{"name": "Authorization", "in": "header", "required": True}],
        },
        "post": {"operationId": "addIssue", "security": [{"login": ["issues:write"], "key": []}]},
        "delete": {"operationId": "dropIssues", "security": [{"login": ["admin"]}]},
    }
}
OTHERS = {"key": KEY, "token": {"type": "apiKey", "in": "header", "name": "Authorization"}}
OPENAPI = {
    "openapi": "3.0.3",
    "servers": [{"url": "https://api.example/v1"}],
    "components": {
        "securitySchemes": {**OTHERS, "login": {"type": "oauth2", "flows": {"authorizationCode": URLS}}}
    },
}
SWAGGER = {
    "swagger": "2.0",
    "host": "api.example",
    "basePath": "/v1",
    "securityDefinitions": {**OTHERS, "login": {"type": "oauth2", "flow": "accessCode", **URLS}},
}


@pytest.fixture
def toolstash(tmp_path, monkeypatch, capsys):
    return Terminal(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize("document", [OPENAPI, SWAGGER], ids=["OpenAPI", "Swagger"])
def test_the_upstream_gets_the_flow_and_only_the_chosen_tools_scopes(toolstash, document):
    toolstash.write({**document, "paths": PATHS}, "api.json")
    assert "YOUR_CLIENT_ID" in toolstash("import openapi api.json --as tracker --oauth --except drop*").err
    toolstash("check agent.yaml")
    agent, tools = (yaml.safe_load(Path(name).read_text()) for name in ("agent.yaml", "tracker.tools.yaml"))
    assert agent["upstreams"]["tracker"] == {
        "url": "https://api.example/v1",
        "oauth": {
            "authorize_url": "https://api.example/oauth/authorize",
            "token_url": "https://auth.example/token",
            "client_id": "YOUR_CLIENT_ID",
            "client_secret": "${secret:tracker_client_secret}",
            "scopes": ["issues:read", "issues:write"],
        },
    }
    assert set(agent["secrets"]) == {"tracker_client_secret", "tracker_app_key"}
    assert [tool["http"].get("headers") for tool in tools["tools"].values()] == [
        None,
        {"X-App-Key": "${secret:tracker_app_key}"},
    ]


def test_a_document_without_such_a_flow_is_explained(toolstash):
    toolstash.write({**OPENAPI, "components": {"securitySchemes": OTHERS}, "paths": PATHS}, "api.json")
    assert "authorizationCode" in toolstash("import openapi api.json --as tracker --oauth", code=1).err
    assert not Path("agent.yaml").exists()


def test_the_admin_route_takes_the_flow_too(stack):
    stack.apply()
    body = {"kind": "openapi", "as": "tracker", "document": {**OPENAPI, "paths": PATHS}, "oauth": True}
    imported = stack.admin("POST", "/import", body | {"only": ["listIssues"]})
    assert imported.status == 200, imported.text
    assert stack.admin("GET", "").json["upstreams"]["tracker"]["oauth"]["scopes"] == ["issues:read"]
    assert stack.call("listIssues")["error"]["code"] == "not_connected"


def test_no_document_sends_a_client_secret_that_the_agent_has_to_its_own_provider(stack):
    stack.apply(secrets={"tracker_client_secret": {}})
    body = {"kind": "openapi", "as": "tracker", "document": {**OPENAPI, "paths": PATHS}, "oauth": True}
    report = stack.admin("POST", "/import", body | {"url": "https://api.example/v1"}).json
    assert (report["imported"], "auth.example" in report["skipped"][0]["reason"]) == ([], True)


def test_a_sync_keeps_the_client_and_names_a_scope_that_new_tools_need(toolstash):
    reads = {"/issues": {"get": PATHS["/issues"]["get"]}}
    toolstash.write({**OPENAPI, "paths": reads}, "api.json")
    toolstash("import openapi api.json --as tracker --oauth --except drop*")
    agent = Path("agent.yaml")
    agent.write_text(agent.read_text().replace("YOUR_CLIENT_ID", "registered"))
    assert "up to date" in toolstash("sync --check").out

    toolstash.write({**OPENAPI, "paths": PATHS}, "api.json")
    assert "+ addIssue" in toolstash("sync --check", code=1).out
    assert "oauth.scopes (without issues:write)" in toolstash("sync").err
    written = yaml.safe_load(agent.read_text())
    assert written["upstreams"]["tracker"]["oauth"]["client_id"] == "registered"
    assert "tracker_token" not in written["secrets"]
    toolstash("sync --check")


def test_the_gateway_says_how_to_import_from_a_server_that_asks_for_a_login(stack, upstream):
    stack.apply()
    upstream.on("/", Reply({}, 401))
    refused = stack.admin("POST", "/import", {"kind": "mcp", "as": "tracker", "source": upstream.url})
    assert (refused.status, "`toolstash import mcp URL --as tracker`" in refused.text) == (422, True)


def test_a_sync_logs_in_only_at_a_terminal_and_else_takes_a_token(toolstash, upstream, monkeypatch):
    provider = Provider(upstream)
    provider.be_discoverable()

    def server(request):
        if isinstance(refusal := provider.api(request), Reply):
            return refusal
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a"}},
            "tools/list": {"tools": [{"name": "get_me"}]},
        }
        if request.json["method"] not in results:
            return Reply(status=400 if "id" in request.json else 202)
        return {"jsonrpc": "2.0", "id": request.json["id"], "result": results[request.json["method"]]}

    upstream.on("/api", server)
    with ThreadPoolExecutor(1) as browser:
        monkeypatch.setattr(
            "webbrowser.open",
            lambda url: browser.submit(httpx.get, provider.consent(url, "ann"), trust_env=False),
        )
        toolstash(f"import mcp {provider.url}/api --as tracker")
    for command in ("sync", "sync --check"):
        assert "there is no terminal here" in toolstash(command, code=1).err
    assert len(upstream.seen("/register")) == 1

    monkeypatch.setenv("TOKEN", next(iter(provider.access)))
    generated, agent = Path("tracker.tools.yaml"), Path("agent.yaml").read_text()
    generated.write_text(
        generated.read_text().replace("/api", "/api --header 'Authorization: Bearer $TOKEN'", 1)
    )
    toolstash("sync --check")
    toolstash("sync")
    assert Path("agent.yaml").read_text() == agent
