"""A FastMCP server behind OAuth. Run in the `peers` environment: guarded.py PORT [ISSUER].

With an issuer, it takes that one's tokens. Without, it is its own provider, and consents by itself.
"""

import sys

from fastmcp import FastMCP
from fastmcp.server.auth import RemoteAuthProvider
from fastmcp.server.auth.auth import ClientRegistrationOptions, RevocationOptions
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.auth.providers.jwt import JWTVerifier
from fastmcp.server.dependencies import get_access_token

port, *issuers = sys.argv[1:]
url = f"http://127.0.0.1:{port}"
if issuers:
    verifier = JWTVerifier(
        jwks_uri=f"{issuers[0]}/jwks", issuer=issuers[0], audience=f"{url}/mcp", required_scopes=["tools"]
    )
    auth = RemoteAuthProvider(verifier, issuers, base_url=url)
else:
    auth = InMemoryOAuthProvider(
        base_url=url,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    )
server = FastMCP("guarded", auth=auth)


@server.tool(annotations={"readOnlyHint": True})
def get_me() -> dict:
    """Say whose token this is."""
    return {"subject": get_access_token().claims.get("sub")}


server.run(transport="http", host="127.0.0.1", port=int(port), show_banner=False, log_level="error")
