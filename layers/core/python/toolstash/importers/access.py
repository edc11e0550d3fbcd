"""How an importer reaches its source, and how the same headers reach it again from secrets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network

from toolstash.definitions.jsontext import JsonObject
from toolstash.importers.names import unused_name
from toolstash.runners.net.addresses import Networks

# For the command line, which runs on the user's own machine and needs no address guard.
ANY_NETWORK = (ip_network("0.0.0.0/0"), ip_network("::/0"))
_SCHEME = re.compile(r"[A-Za-z]+ (?=\S)")


@dataclass(frozen=True)
class Access:
    allowed: Networks
    # When to give up, by `time.time()`.
    deadline: float
    # With their credentials, which are for this import alone.
    headers: dict[str, str] = field(default_factory=dict, repr=False)


def as_secrets(headers: dict[str, str], name: str) -> tuple[dict[str, str], dict[str, JsonObject]]:
    """An upstream's `headers` that send the same from secrets, and those `secrets`."""
    templates: dict[str, str] = {}
    secrets: dict[str, JsonObject] = {}
    for header, value in headers.items():
        authorizes = header.lower() == "authorization"
        scheme = found[0] if authorizes and (found := _SCHEME.match(value)) else ""
        secret = unused_name(secret_name(name, "token" if authorizes else header), secrets)
        templates[header] = f"{scheme}${{secret:{secret}}}"
        after = f', after "{scheme}". Leave that word out' if scheme else ""
        secrets[secret] = {"description": f"Sent to {name} in the {header} header{after}."}
    return templates, secrets


def secret_name(upstream: str, purpose: str) -> str:
    """Such as `shop_api_key`, for the purpose `X-Api-Key` or `shopApiKey`."""
    words: Sequence[str] = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", purpose).lower())
    own = "_".join(word for word in words if word not in ("x", upstream.lower()))
    return f"{upstream}_{own or 'key'}"[:64]
