"""Where a document's operations are sent. Hosts are fixed here, so that no argument can choose one."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, urljoin, urlsplit

from toolstash.definitions.jsontext import Json, as_text
from toolstash.definitions.wording import preview
from toolstash.importers.names import unused_name, valid_name
from toolstash.importers.offers import CannotImport
from toolstash.importers.openapi.document import Document, as_object, list_at, object_at, text_at, texts_at
from toolstash.importers.openapi.operations import Operation
from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.sockets import Origin
from toolstash.runners.net.transport import origin_of


@dataclass(frozen=True)
class Whereabouts:
    # The API's base URL as the user gave it, which stands for all of the document's servers.
    url: str | None = None
    # Where the document was fetched from, and with which headers.
    source: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Route:
    upstream: str
    # What comes between the upstream's URL and the operation's path.
    prefix: str = ""
    notes: tuple[str, ...] = ()
    # Where it is on another host than the API: the name of that host's first upstream.
    other_host: str | None = None


class Servers:
    def __init__(
        self, document: Document, operations: Sequence[Operation], name: str, whereabouts: Whereabouts
    ) -> None:
        given = whereabouts.url
        if given is not None and not (_origin(given) or given.startswith("${")):
            raise CannotImport(
                "The base URL must start with https:// or http:// and a host, with no password."
            )
        self._name, self._whereabouts = name, whereabouts
        shared = self._of_swagger(document) if document.is_swagger else list_at(document.root, "servers")
        if not shared and operations and all(each.servers for each in operations):
            self._main = Counter(self._url(each.servers) for each in operations).most_common(1)[0][0]
        else:
            self._main = self._url(shared)
        # By upstream. None where the document doesn't say.
        self.urls = {name: given or (self._main if _origin(self._main) else None)}

    @property
    def notes(self) -> list[str]:
        given, path = self._whereabouts.url, _path(self._main)
        if given and path and _origin(given) and not _path(given).strip("/"):
            return [f"The document's base URL ends in {preview(path)}, and the one given has no path."]
        return []

    @property
    def headers_for_the_api(self) -> dict[str, str]:
        """The headers that fetched the document, if the API is at the same origin."""
        origin = _origin(self._whereabouts.source)
        return self._whereabouts.headers if origin and origin == _origin(self.urls[self._name] or "") else {}

    def route(self, operation: Operation) -> Route:
        url = self._url(operation.servers) if operation.servers else self._main
        if f"{url}/".startswith(f"{self._main}/"):
            return Route(self._name, url.removeprefix(self._main))
        if self._whereabouts.url or not _origin(url):
            note = f"the document sends it to {preview(url)}, but it goes to the base URL like the others"
            return Route(self._name, notes=(note,))
        if url not in self.urls.values():
            label = re.sub(r"\W+", "_", url.partition("://")[2])
            self.urls[unused_name(valid_name(f"{self._name}_{label}"), self.urls)] = url
        upstream = next(name for name, known in self.urls.items() if known == url)
        host = next(name for name, known in self.urls.items() if _origin(known or "") == _origin(url))
        return Route(upstream, other_host=None if host == self._name else host)

    def _of_swagger(self, document: Document) -> list[Json]:
        host, path = text_at(document.root, "host"), "/" + text_at(document.root, "basePath").lstrip("/")
        if not host or (_origin(source := self._whereabouts.source) and host == urlsplit(source).netloc):
            return [{"url": path}]
        schemes = texts_at(document.root, "schemes")
        scheme = "http" if "http" in schemes and "https" not in schemes else "https"
        return [{"url": (host if "://" in host else f"{scheme}://{host}").rstrip("/") + path}]

    def _url(self, servers: list[Json]) -> str:
        """The first server's, with its variables' defaults. It is relative if the source is no URL."""
        server = as_object(servers[0]) if servers else {}
        url = text_at(server, "url") or "/"
        for name, variable in object_at(server, "variables").items():
            if (default := as_object(variable).get("default")) is not None:
                url = url.replace(f"{{{name}}}", as_text(default))
        if "{" in url:
            # Only the user knows what goes there.
            return quote(url)
        try:
            parts = urlsplit(urljoin(self._whereabouts.source, quote(url, safe=":/?#[]@!$&'()*+,;=%")))
        except ValueError:
            return quote(url)
        return parts._replace(query="", fragment="").geturl().rstrip("/")


def _origin(url: str) -> Origin | None:
    try:
        return origin_of(url)
    except CallFailed:
        return None


def _path(url: str) -> str:
    return urlsplit(url).path if _origin(url) or re.match(r"/\w", url) else ""
