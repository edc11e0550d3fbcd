"""A document's authorization code flow, as an upstream's `oauth`."""

from dataclasses import dataclass
from urllib.parse import urljoin

from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.sign_in import is_secure_url
from toolstash.importers.offers import CannotImport
from toolstash.importers.openapi.document import Document, object_at, text_at
from toolstash.importers.openapi.schemes import declared_schemes

# Stands for the client's ID until the user has registered one.
NO_CLIENT_YET = "YOUR_CLIENT_ID"


@dataclass(frozen=True)
class CodeFlow:
    # The name of its security scheme.
    scheme: str
    authorize_url: str
    token_url: str


def code_flow(document: Document, base_url: str | None) -> CodeFlow:
    """The first that the document declares. Its URLs may be relative to the API's."""
    for key, scheme in declared_schemes(document).items():
        flow: JsonObject = object_at(object_at(scheme, "flows"), "authorizationCode")
        if text_at(scheme, "flow") == "accessCode":  # Swagger 2.0
            flow = scheme
        urls = [text_at(flow, "authorizationUrl"), text_at(flow, "tokenUrl")]
        if all(urls):
            authorize_url, token_url = (_whole(url, base_url) for url in urls)
            return CodeFlow(key, authorize_url, token_url)
    raise CannotImport(
        "The document has no OAuth flow of the kind `authorizationCode`. "
        "Import it without --oauth, and give the upstream `oauth` in place of its Authorization header."
    )


def _whole(url: str, base_url: str | None) -> str:
    whole = urljoin(base_url or "", url) if url.startswith("/") else url
    if not is_secure_url(whole) or "{" in whole:
        raise CannotImport(
            f"The document's OAuth flow has {whole[:200]!r}, which is no plain https:// URL. "
            "Import it without --oauth, and write the upstream's `oauth` yourself."
        )
    return whole
