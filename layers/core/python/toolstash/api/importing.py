"""An import as the admin route and the builder's tool take it. The importers load only when one runs."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from toolstash.admin_models import ImportReport
from toolstash.api.forms import Body
from toolstash.api.http import Request
from toolstash.definitions.base import HEADER_NAME_PATTERN, IMPORT_NAME_PATTERN, Ttl, doc, matching
from toolstash.services.auth.session import authenticate_admin

_HeaderName = Annotated[str, matching(f"^{HEADER_NAME_PATTERN}$")]
_HeaderValue = Annotated[str, matching(r"^[ -~]+$")]


class ImportSettings(Body):
    kind: Literal["openapi", "mcp"]
    name: Annotated[str, matching(IMPORT_NAME_PATTERN), doc("Names the upstream and its secrets.")] = field(
        name="as"
    )
    source: Annotated[str | None, doc("The URL of the OpenAPI document, or of the MCP server.")] = None
    document: Annotated[
        str | dict[str, Any] | list[Any] | None,
        doc("In place of `source`: the document in JSON or YAML, or a result of tools/list."),
    ] = None
    url: Annotated[str | None, doc("The API's base URL, if not the document's.")] = None
    only: Annotated[list[str], doc("Names or globs.")] = []
    excluded: Annotated[list[str], doc("Names or globs.")] = field(default_factory=list, name="except")
    tags: list[str] = []
    prefix: Annotated[str, Meta(max_length=40), doc("Put before each tool's name.")] = ""
    reuse: Annotated[Ttl | None, doc("Seconds for which the read-only tools' results are reused.")] = None
    shadow: Annotated[bool, doc("Always run the read-only tools, and check what reuse would give.")] = False
    oauth: Annotated[bool, doc("For OpenAPI: each person connects their own account, by its flow.")] = False
    replace: Annotated[bool, doc("Renew tools that were imported before, keeping their settings.")] = False
    dry_run: Annotated[bool, doc("Only list what would be imported.")] = False

    def import_into(self, request: Request, agent: str, headers: dict[str, str]) -> ImportReport:
        from toolstash.importers.selection import Selection
        from toolstash.importers.sources import ImportRequest
        from toolstash.services.admin.imports import import_tools

        wanted = ImportRequest(
            kind=self.kind,
            name=self.name,
            source=self.source,
            document=self.document,
            url=self.url,
            headers=headers,
            selection=Selection(self.only, self.excluded, self.tags, self.prefix, self.reuse, self.shadow),
            replaces=self.replace,
            is_dry_run=self.dry_run,
            oauth=self.oauth,
        )
        author = authenticate_admin(request.bearer)
        return import_tools(request.runtime, author, agent, wanted, request.bearer.began)


class ImportBody(ImportSettings):
    headers: Annotated[dict[_HeaderName, _HeaderValue], doc("For a private source. Never stored.")] = {}
