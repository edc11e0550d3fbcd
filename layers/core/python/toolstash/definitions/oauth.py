"""How people connect their own accounts to an upstream."""

from typing import Annotated, Literal, TypeAlias

from toolstash.definitions.base import Model, Text, doc
from toolstash.definitions.scope import Level

# An upstream's tokens, and the client that was registered for it, are kept as secrets of these names.
# No declared secret can have one, since a name holds no colon.
CONNECTION, REGISTRATION = "connection:", "registration:"
# RFC 6749's scope-token, which can stand between the quotes of a header.
SCOPE_PATTERN = r"[!#-\[\]-~]+"

ClientAuth: TypeAlias = Literal["basic", "post"]


class OAuth(Model):
    per: Annotated[Level, doc("Who shares one connection.")] = "person"
    authorize_url: Annotated[Text | None, doc("Leave it out for an MCP server, which names its own.")] = None
    token_url: Text | None = None
    revoke_url: Annotated[Text | None, doc("Where a token is revoked on disconnecting (RFC 7009).")] = None
    issuer: Annotated[Text | None, doc("What the provider calls itself, as in a callback's `iss`.")] = None
    own_callback: Annotated[
        bool | None, doc("Whether your app has a redirect URI of its own, in place of /v1/oauth/callback.")
    ] = None
    client_id: Annotated[Text | None, doc("Leave it out for an MCP server that registers clients.")] = None
    client_secret: Annotated[Text | None, doc("As `${secret:NAME}`.")] = None
    client_auth: Annotated[
        ClientAuth | None, doc("Whether the secret goes in a header, as by default, or in the form.")
    ] = None
    scopes: Annotated[list[str] | None, doc("What to ask for. An MCP server's own, if left out.")] = None
    start_url: Annotated[Text | None, doc("Your app's page, which a failed call gives as its link.")] = None
    return_url: Annotated[Text | None, doc("Your app's page, which gets `upstream` and `code`.")] = None

    @property
    def is_discovered(self) -> bool:
        return self.authorize_url is None

    @property
    def sends_iss(self) -> bool:
        """As its owner says. A provider that is discovered says so itself."""
        return bool(self.issuer) and not self.is_discovered

    @property
    def secret_name(self) -> str | None:
        """The name in `client_secret`."""
        return self.client_secret and self.client_secret.removeprefix("${secret:").removesuffix("}")
