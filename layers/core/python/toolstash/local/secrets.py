"""Gives a local agent its secrets: one value for every environment and the default account and person."""

from collections.abc import Callable, Mapping
from typing import Any

from toolstash.client import AdminClient, ToolstashError
from toolstash.definitions.scope import environments_in
from toolstash.local.errors import LocalError

_BELOW_ENVIRONMENT: dict[str, dict[str, str]] = {
    "environment": {},
    "account": {"account": "default"},
    "person": {"account": "default", "person": "default"},
}


def secret_variable(name: str) -> str:
    return f"TOOLSTASH_SECRET_{name.upper().replace('-', '_')}"


def supply_secrets(
    admin: AdminClient, definition: Mapping[str, Any], value_of: Callable[[str], str | None], *, replace: bool
) -> list[str]:
    """Returns the names of the secrets that are left with no value at all.

    Setting a secret drops the results that depend on it, so one that is set already is left alone unless
    `replace` is true. One that a tool `saves` is never replaced: the stored value is the newer.
    """
    agent = definition["agent"]
    rotating = {name for tool in definition.get("tools", {}).values() for name in tool.get("saves", ())}
    unset = []
    for secret in admin.request("GET", f"/agents/{agent}/secrets").json()["items"]:
        name = secret["name"]
        if value := value_of(name):
            for environment in environments_in(definition):
                scope = {"environment": environment, **_BELOW_ENVIRONMENT[secret["per"]]}
                is_set = any(scope.items() <= stored.items() for stored in secret["set"])
                if not is_set or (replace and name not in rotating):
                    _set(admin, agent, name, value, scope)
        elif not secret["set"]:
            unset.append(name)
    return unset


def _set(admin: AdminClient, agent: str, name: str, value: str, scope: dict[str, str]) -> None:
    try:
        admin.set_secret(agent, name, value, **scope)
    except ToolstashError as error:
        raise LocalError(f"The secret {name} was not set: {error}") from error
