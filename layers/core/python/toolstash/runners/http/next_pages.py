"""Finds the page after this one, in a Link header or by a cursor."""

import re
from dataclasses import dataclass, replace

from msgspec import structs

from toolstash.definitions.jsontext import Json, JsonObject, as_text
from toolstash.definitions.kinds.http import Cursor, Http
from toolstash.rules.expressions import evaluate
from toolstash.runners.http.fields import Fields, as_object, query_fields
from toolstash.runners.http.request import build_request
from toolstash.runners.http.sending import Sent
from toolstash.runners.http.urls import query_of, with_query
from toolstash.runners.job import Job
from toolstash.runners.net.redirects import header_url, within_origin
from toolstash.runners.net.transport import Request

# RFC 8288. A comma may stand inside a link's URL, or inside a quoted parameter.
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,"<])*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*("[^"]*"|[^;]*)')
# A shorter value may be in a field by chance.
_SHORTEST_KEY = 8


@dataclass(frozen=True)
class NextPage:
    # What a caller is told of it.
    parameters: JsonObject
    # None if it lies on another origin.
    request: Request | None


class Pager:
    """Knows a call's first request, from which those for its later pages are made."""

    def __init__(self, http: Http, job: Job, first: Request) -> None:
        self._http, self._job, self._first = http, job, first

    def after(self, sent: Sent) -> NextPage | None:
        """Raises ExpressionError."""
        way = self._http.paginate and self._http.paginate.next
        if not isinstance(way, Cursor):
            page = self._at(header_url(link), sent.request) if (link := _next_link(sent)) else None
            # Some last pages name themselves.
            return None if page and page.request == sent.request else page
        # APIs mark the end with null, "", false or 0.
        if not (cursor := evaluate(way.cursor, sent.outcome.result)):
            return None
        return self._with(way.parameter, cursor) if way.parameter else self._at(as_text(cursor), sent.request)

    def _at(self, link: str, request: Request) -> NextPage:
        fields = query_of(link)
        if not (url := within_origin(request, link)):
            return NextPage(self._shown(fields), None)
        # A server leaves the caller's API key out of its links, and wants it back all the same.
        url = with_query(
            url, [field for field in self._own_fields(_SHORTEST_KEY) if field[0] not in dict(fields)]
        )
        return NextPage(self._shown(fields), replace(request, url=url))

    def _with(self, parameter: str, cursor: Json) -> NextPage:
        """As an argument the cursor goes wherever the tool puts that, such as a body. Else it is a field."""
        if parameter in self._job.tool.parameter_names:
            arguments = self._job.arguments | {parameter: cursor}
            request = build_request(self._http, structs.replace(self._job, arguments=arguments))
            if query_of(request.url) == query_of(self._first.url):
                return NextPage({parameter: cursor}, request)
        else:
            request = replace(self._first, url=with_query(self._first.url, query_fields({parameter: cursor})))
        return NextPage(self._shown(query_of(request.url)), request)

    def _own_fields(self, shortest: int) -> Fields:
        """The fields of the first request's query that hold a secret or a cache's value, if it is so long."""
        references = self._job.expander.references.items()
        values = [as_text(value) for each, value in references if each.kind in ("secret", "cache")]
        values = [value for value in values if len(value) >= shortest]
        return [
            (name, text) for name, text in query_of(self._first.url) if any(each in text for each in values)
        ]

    def _shown(self, fields: Fields) -> JsonObject:
        # A hidden value may be short. A field that is left out by chance is one that hasn't changed.
        own = self._own_fields(1)
        return as_object([field for field in fields if field not in own])


def _next_link(sent: Sent) -> str | None:
    for header in sent.reply.headers.get_all("Link", []) if sent.reply else ():
        for url, parameters in _LINK.findall(header):
            relations = (value for name, value in _PARAMETER.findall(parameters) if name.lower() == "rel")
            if "next" in next(relations, "").strip("\"' ").lower().split():
                return str(url)
    return None
