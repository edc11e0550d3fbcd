"""An import as a server is asked for it: from a URL or a pasted document to the selected tools."""

from dataclasses import dataclass, field
from typing import Literal

from toolstash.definitions.jsontext import Json, encode
from toolstash.importers.access import Access
from toolstash.importers.documents import fetch_document, parse_document
from toolstash.importers.offers import CannotImport, Offer
from toolstash.importers.selection import Import, Selection, select

_NO_LOGIN_HERE = (
    "The gateway can't, so in a terminal run `toolstash import mcp URL --as {name}` "
    "with the agent's file, and then `toolstash apply`."
)


@dataclass(frozen=True)
class ImportRequest:
    kind: Literal["openapi", "mcp"]
    name: str
    # One of these two is given: a URL, or a document as text or as a value.
    source: str | None
    document: Json = field(repr=False)
    url: str | None
    headers: dict[str, str] = field(repr=False)
    selection: Selection
    replaces: bool
    is_dry_run: bool
    oauth: bool = False


def read_source(wanted: ImportRequest, access: Access) -> Import:
    """Raises CannotImport."""
    return select(_offer(wanted, access), wanted.selection)


def _offer(wanted: ImportRequest, access: Access) -> Offer:
    if (wanted.source is None) == (wanted.document is None):
        raise CannotImport("Give either `source`, a URL, or `document`.")
    given = wanted.document if isinstance(wanted.document, str) else encode(wanted.document)
    if wanted.kind == "mcp":
        if wanted.oauth:
            raise CannotImport(
                "`oauth` is for an OpenAPI document. `toolstash import mcp` logs in to a server."
            )
        from toolstash.importers.mcp import NeedsToken, offer_of_listing, offer_of_server

        if wanted.source is not None:
            try:
                return offer_of_server(wanted.source, wanted.name, access, wanted.url)
            except NeedsToken as refusal:
                raise CannotImport(f"{refusal} {_NO_LOGIN_HERE.format(name=wanted.name)}") from None
        return offer_of_listing(parse_document(given), wanted.url, wanted.name, wanted.headers)
    from toolstash.importers.openapi import Whereabouts, offer_of_document

    content, source = (given, "") if wanted.source is None else fetch_document(wanted.source, access)
    return offer_of_document(
        parse_document(content), wanted.name, Whereabouts(wanted.url, source, wanted.headers), wanted.oauth
    )
