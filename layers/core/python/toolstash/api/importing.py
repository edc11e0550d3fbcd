"""An import as the admin route and the builder's tool take it. The importers load only when one runs."""

from typing import Annotated, Any, Literal

from pydantic import Field

from toolstash.api.forms import Body
from toolstash.api.http import Request
from toolstash.definitions.base import HEADER_NAME_PATTERN, IMPORT_NAME_PATTERN, Ttl
from toolstash.definitions.jsontext import JsonObject

_HeaderName = Annotated[str, Field(pattern=f"^{HEADER_NAME_PATTERN}$")]
_HeaderValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


class ImportSettings(Body):
    kind: Literal["openapi", "mcp"]
    name: str = Field(
        alias="as", pattern=IMPORT_NAME_PATTERN, description="Names the upstream and its secrets."
    )
    source: str | None = Field(None, description="The URL of the OpenAPI document, or of the MCP server.")
    document: str | dict[str, Any] | list[Any] | None = Field(
        None, description="In place of `source`: the document in JSON or YAML, or a result of tools/list."
    )
    url: str | None = Field(None, description="The API's base URL, if not the document's.")
    only: list[str] = Field([], description="Names or globs.")
    excluded: list[str] = Field([], alias="except", description="Names or globs.")
    tags: list[str] = Field([])
    prefix: str = Field("", max_length=40, description="Put before each tool's name.")
    reuse: Ttl | None = Field(None, description="Seconds for which the read-only tools' results are reused.")
    replace: bool = Field(False, description="Renew tools that were imported before, keeping their settings.")
    dry_run: bool = Field(False, description="Only list what would be imported.")

    def import_into(self, request: Request, agent: str, headers: dict[str, str]) -> JsonObject:
        from toolstash.importers.selection import Selection
        from toolstash.services.admin.imports import ImportRequest, import_tools

        wanted = ImportRequest(
            kind=self.kind,
            name=self.name,
            source=self.source,
            document=self.document,
            url=self.url,
            headers=headers,
            selection=Selection(self.only, self.excluded, self.tags, self.prefix, self.reuse),
            replaces=self.replace,
            is_dry_run=self.dry_run,
        )
        return import_tools(request.runtime, agent, wanted, request.bearer.began)


class ImportBody(ImportSettings):
    headers: dict[_HeaderName, _HeaderValue] = Field({}, description="For a private source. Never stored.")
