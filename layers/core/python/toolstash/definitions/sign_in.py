"""An OpenID provider whose access tokens act as agent keys."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import PydanticCustomError

from toolstash.definitions.base import Model, Name
from toolstash.definitions.scope import DEFAULT

Text = Annotated[str, Field(min_length=1)]


class Claim(Model):
    claim: Text = Field(description="The name of a claim in the token.")


def _as_one_error(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """pydantic would report each member of the union."""
    try:
        return validate(value)
    except ValidationError:
        raise PydanticCustomError("account", "must be a string, or a claim such as {claim: org_id}") from None


class SignIn(Model):
    issuer: str = Field(description="Exactly as in a token's `iss`.")
    audience: Text | None = Field(None, description="Must be in a token's `aud`.")
    clients: Annotated[list[Text], Field(min_length=1)] | None = Field(
        None, description="The IDs of the only clients whose tokens are accepted."
    )
    scopes: list[str] = Field([], description="A token must have them all.")
    environment: Name | None = Field(None, description="The agent's first, if left out.")
    account: Annotated[Text | Claim, WrapValidator(_as_one_error)] = DEFAULT
    person: Claim = Field(
        default_factory=lambda: Claim(claim="sub"),
        description="The person is NAME:VALUE; by default of `sub`.",
    )
    tools: list[str] | None = Field(None, description="Globs for the only tools that it may call.")


def is_secure_url(url: str) -> bool:
    """Whether an issuer's keys may be fetched from it: whoever could alter those could sign in as anyone."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.hostname in ("127.0.0.1", "::1", "localhost"):
        return parts.scheme in ("http", "https")
    return parts.scheme == "https" and bool(parts.hostname)
