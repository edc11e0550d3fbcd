"""Credentials: a document's security schemes, and the parameters that hold one, as secrets."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.wording import listed
from toolstash.importers.access import as_secrets, secret_name
from toolstash.importers.names import unused_name
from toolstash.importers.openapi.document import Document, text_at
from toolstash.importers.openapi.oauth import NO_CLIENT_YET, CodeFlow
from toolstash.importers.openapi.operations import Operation
from toolstash.importers.openapi.schemes import Scheme, declared_schemes, prefix_in, scheme_of
from toolstash.importers.openapi.servers import Route

# These match a name in lower case, without its punctuation.
_CREDENTIAL = re.compile(
    r"authorization|cookie|\w*(api|app|application|subscription|auth)(key|token|secret)"
    r"|x?(access|private|oauth|bearer)token|clientsecret"
)
_CREDENTIAL_IN_A_HEADER = re.compile(r"\w*(access|secret|private|session|security)(key|token)|x?token")
_MAYBE_A_CREDENTIAL = re.compile(r"token|key|secret|auth")
_SAYS_SO = re.compile(r"\b(auth\w*|api|access|bearer) (token|key)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Credentials:
    """One tool's, as settings of `http`: those that its upstream sends, and those that its scheme wants."""

    inherited: JsonObject
    wanted: JsonObject

    @property
    def own(self) -> JsonObject:
        """What the tool must send itself."""
        own: JsonObject = {}
        for setting, fields in self.wanted.items():
            inherited = self.inherited.get(setting, {})
            if lacking := {name: value for name, value in fields.items() if inherited.get(name) != value}:
                own[setting] = lacking
        return own

    def are_sent_as(self, location: str, name: str) -> bool:
        """Whether they are sent where this parameter would be."""
        setting = {"header": "headers"}.get(location, location)
        return any(
            name.lower() in map(str.lower, settings.get(setting, ()))
            or (location == "cookie" and f" {name}=" in f" {settings.get('headers', {}).get('Cookie')}")
            or ("basic" in settings and (location, name.lower()) == ("header", "authorization"))
            for settings in (self.inherited, self.wanted)
        )


class Security:
    """The upstream gets the schemes that most operations take. A tool that needs others has its own.

    Each secret belongs to one host. Two hosts share one only where the document names one scheme for both.
    """

    def __init__(
        self,
        document: Document,
        operations: Sequence[Operation],
        at_home: Sequence[Operation],
        name: str,
        headers: dict[str, str],
        flow: CodeFlow | None = None,
    ) -> None:
        """`at_home` are the operations on the API's own host. With `flow`, people connect to that one."""
        self._name, self._flow = name, flow
        self.secrets: dict[str, JsonObject] = {}
        # Both by host first: the name of its upstream.
        self._templates: dict[tuple[str, Scheme], str] = {}
        self._secret_names: dict[tuple[str, str], str] = {}
        self._declared = declared_schemes(document)
        self._schemes = {key: scheme for key, each in self._declared.items() if (scheme := scheme_of(each))}
        self._uses = Counter(each for operation in at_home for each in self._usable(operation))
        # Many documents declare a scheme, and forget to say that it applies.
        self._is_assumed = not (headers or any(each.security for each in operations))
        self._ranking = sorted(
            [(key,) for key in self._schemes] if self._is_assumed else self._uses, key=self._preference
        )
        self._schemes_at_home = {key for keys in self._ranking for key in keys}
        self._main = self._settings(self._ranking[0] if self._ranking else (), name)
        if headers and not self._ranking:
            templates, self.secrets = as_secrets(headers, name)
            self._main = {"headers": templates}
            self._secret_names = {(name, secret): secret for secret in self.secrets}
        if flow:
            self._main = {"oauth": self._oauth(flow)}
        names = Counter(_plain(each["name"]) for operation in operations for each in operation.parameters)
        self._ubiquitous = {name for name, count in names.items() if count > max(2, len(operations) / 2)}
        self._unsendable = [
            key for each in operations if not self._usable(each) for key in sum(each.security, ())
        ]

    @property
    def notes(self) -> list[str]:
        if self._flow:
            return [
                "Register an app with the provider, whose redirect URI is your gateway's /v1/oauth/callback. "
                f"Put its ID in place of {NO_CLIENT_YET}, and then run `toolstash connect {self._name}`."
            ]
        advice = "Add the credential to the upstream yourself."
        if self._unsendable:
            return [
                f"No credential is sent for the scheme {listed(dict.fromkeys(self._unsendable))}. {advice}"
            ]
        if self._is_assumed and self._ranking:
            return [
                f"No operation asks for a scheme. The upstream sends {listed(self._ranking[0])} all the same."
            ]
        return []

    def upstream(self, url: str | None) -> JsonObject:
        settings = dict(self._main)
        query = "&".join(
            f"{quote(name, safe='')}={value}" for name, value in settings.pop("query", {}).items()
        )
        if url and query:
            url += ("&" if "?" in url else "?") + query
        return ({"url": url} if url else {}) | settings

    def credentials(self, operation: Operation, route: Route) -> Credentials:
        """Another host gets only what its operations ask for.

        On the main one `security: []` is not believed: documents say it of operations that need a key.
        """
        usable = self._usable(operation)
        if self._flow and route.upstream == self._name:
            together = next((each for each in usable if self._flow.scheme in each), ())
            others = tuple(key for key in together if key != self._flow.scheme)
            # The empty header stands for the token, so that no parameter is made of it.
            return Credentials({"headers": {"Authorization": ""}}, self._settings(others, self._name))
        # Of two that are equally good, the upstream's own comes first.
        choices = sorted([*(each for each in self._ranking if each in usable), *usable], key=self._preference)
        wanted = self._settings(choices[0] if choices else (), route.other_host or self._name)
        return Credentials(self._main if route.upstream == self._name else {}, wanted)

    def is_credential(self, location: str, name: str, description: str) -> bool:
        plain = _plain(name)
        if any(
            (each.location, each.field.lower()) == (location, name.lower()) for each in self._schemes.values()
        ):
            return True
        if _MAYBE_A_CREDENTIAL.fullmatch(plain) and _SAYS_SO.search(description):
            return True
        if plain == "token" and plain in self._ubiquitous:
            return True
        in_header = location in ("header", "cookie") and _CREDENTIAL_IN_A_HEADER.fullmatch(plain)
        return bool(in_header or _CREDENTIAL.fullmatch(plain))

    def for_parameter(self, route: Route, location: str, name: str, description: str) -> str:
        """The template that fills a parameter which holds a credential."""
        host = route.other_host or self._name
        if (location, name.lower()) == ("header", "authorization"):
            scheme = Scheme("header", "Authorization", prefix_in(description))
            return self._template(host, scheme, name, description)
        secret = secret_name(host, Scheme(location, name).purpose)
        return self._secret(host, secret, {"description": f"Sent as {name}."})

    def _oauth(self, flow: CodeFlow) -> JsonObject:
        about = {"description": f"The client secret of your OAuth app at {self._name}."}
        return {
            "authorize_url": flow.authorize_url,
            "token_url": flow.token_url,
            "client_id": NO_CLIENT_YET,
            "client_secret": self._secret(self._name, secret_name(self._name, "client_secret"), about),
        }

    def _usable(self, operation: Operation) -> list[tuple[str, ...]]:
        return [each for each in operation.security if all(key in self._schemes for key in each)]

    def _preference(self, keys: tuple[str, ...]) -> tuple[bool, int, int]:
        return self._is_frowned_on(keys), -self._uses[keys], self._cost(keys)

    def _is_frowned_on(self, keys: tuple[str, ...]) -> bool:
        return any("deprecated" in text_at(self._declared[key], "description").lower() for key in keys)

    def _cost(self, keys: tuple[str, ...]) -> int:
        """A token is better than a password, and a header than a URL, which servers log."""
        order = ("authorization", "header", "basic", "cookie", "query")
        schemes = [self._schemes[key] for key in keys]
        return sum(order.index(each.location) + 1 if each.field != "Authorization" else 1 for each in schemes)

    def _settings(self, keys: tuple[str, ...], host: str) -> JsonObject:
        settings: JsonObject = {}
        for key in keys:
            scheme = self._schemes[key]
            owner = self._name if key in self._schemes_at_home else host
            if scheme.location == "basic":
                settings["basic"] = self._basic(owner)
                continue
            template = self._template(owner, scheme, key, text_at(self._declared[key], "description"))
            fields = settings.setdefault("query" if scheme.location == "query" else "headers", {})
            if scheme.location == "cookie":
                fields["Cookie"] = "; ".join(
                    filter(None, (fields.get("Cookie"), f"{scheme.field}={template}"))
                )
            else:
                fields[scheme.field] = template
        if "basic" in settings:
            settings.get("headers", {}).pop("Authorization", None)
        return settings

    def _basic(self, host: str) -> JsonObject:
        about = {"description": "For basic authentication."}
        return {
            # A user's name is ordinary data in results.
            "username": self._secret(host, secret_name(host, "username"), about | {"redact": False}),
            "password": self._secret(host, secret_name(host, "password"), about),
        }

    def _template(self, host: str, scheme: Scheme, key: str, description: str) -> str:
        if (host, scheme) not in self._templates:
            name = secret_name(host, scheme.purpose)
            if name in self.secrets:
                name = unused_name(secret_name(host, key), self.secrets)
            if scheme.field != "Authorization":
                use = f"Sent as {scheme.field}."
            elif scheme.prefix:
                use = f'Sent in the Authorization header, after "{scheme.prefix}".'
            else:
                use = f"The whole Authorization header, with any word before the key. {description[:200]}"
            secret = self._secret(host, name, {"description": use.strip()})
            self._templates[host, scheme] = scheme.prefix + secret
        return self._templates[host, scheme]

    def _secret(self, host: str, wanted: str, settings: JsonObject) -> str:
        """It has the name that is wanted, unless another host's secret has that."""
        if (host, wanted) not in self._secret_names:
            name = self._secret_names[host, wanted] = unused_name(wanted, self.secrets)
            self.secrets[name] = settings
        return f"${{secret:{self._secret_names[host, wanted]}}}"


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
