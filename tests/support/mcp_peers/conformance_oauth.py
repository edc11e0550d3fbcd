"""The gateway at TOOLSTASH_URL, as the client of an authorization scenario: conformance_oauth.py URL."""

import json
import os
import re
import secrets
import sys

import httpx

from toolstash.client import AdminClient, Client

agent, oauth = f"conformance-{secrets.token_hex(4)}", {}
given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
if "client_id" in given:
    oauth = {"client_id": given["client_id"], "client_secret": "${secret:app}"}
tools = {"test": {"mcp": {"upstream": "server", "tool": "test-tool"}}}
upstreams = {"server": {"url": sys.argv[1], "oauth": oauth}}

with AdminClient() as admin, Client(agent=agent) as client:
    admin.apply({"agent": agent, "secrets": {"app": {}}, "upstreams": upstreams, "tools": tools})
    if oauth:
        admin.request("PUT", f"agents/{agent}/secrets/app", json={"value": given["client_secret"]})
    # As a person who opens every link that they are given. The suite fails a client that never stops.
    for _ in range(10):
        error = client.call("test").error
        if not (error and error.connect_url):
            break
        page = httpx.get(error.connect_url, follow_redirects=True, trust_env=False).text
        code = re.search(r'id="code">([^<]+)<', page)
        if not code:
            sys.exit(page)
        client.confirm_connection("server", code[1])
