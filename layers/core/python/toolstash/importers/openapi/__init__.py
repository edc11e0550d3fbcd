"""Tools from a Swagger 2.0 or OpenAPI 3 document, one operation at a time."""

from dataclasses import replace

from toolstash.definitions.jsontext import Json
from toolstash.importers.offers import Candidate, CannotImport, Offer, Skipped
from toolstash.importers.openapi.document import Document, Unusable
from toolstash.importers.openapi.oauth import code_flow
from toolstash.importers.openapi.operations import Operation, read_operations
from toolstash.importers.openapi.schemas import Schemas
from toolstash.importers.openapi.security import Security
from toolstash.importers.openapi.servers import Servers, Whereabouts
from toolstash.importers.openapi.tools import ToolBuilder

__all__ = ["Whereabouts", "offer_of_document"]


def offer_of_document(content: Json, name: str, whereabouts: Whereabouts, oauth: bool = False) -> Offer:
    """`name` is for the upstream and its secrets. Raises CannotImport."""
    document = Document(content)
    found = list(read_operations(document))
    operations = [each for each in found if isinstance(each, Operation)]
    if document.files_referred_to and not operations:
        raise CannotImport(
            f"The document's operations are all in other files, such as {document.files_referred_to[0]}, "
            "and a $ref is never fetched. Bundle them into one file (`redocly bundle` does), and import that."
        )
    servers = Servers(document, operations, name, whereabouts)
    at_home = [each for each in operations if not servers.route(each).other_host]
    flow = code_flow(document, servers.urls[name]) if oauth else None
    security = Security(document, operations, at_home, name, servers.headers_for_the_api, flow)
    schemas = Schemas(document)

    def entry(operation: Operation) -> Candidate | Skipped:
        try:
            candidate = ToolBuilder(operation, servers.route(operation), schemas, security).candidate()
            return replace(candidate, scopes=operation.scopes.get(flow.scheme, ())) if flow else candidate
        except Unusable as reason:
            return Skipped(operation.name, str(reason), operation.tags)
        except RecursionError:
            return Skipped(operation.name, "its schemas are nested too deeply", operation.tags)

    entries = [entry(each) if isinstance(each, Operation) else each for each in found]
    upstreams = {upstream: {"url": url} for upstream, url in servers.urls.items()}
    upstreams[name] = security.upstream(servers.urls[name])
    return Offer(entries, upstreams, security.secrets, (*servers.notes, *security.notes))
