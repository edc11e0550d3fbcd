"""Three ways to serve the book. Each is imported as a user would import it, with reuse on."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from typing import Any

import httpx
import httpx2
import mcp
import pydantic
import uvicorn
from anyio.from_thread import start_blocking_portal
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import CallToolResult, TextContent, ToolAnnotations

from tests.differential.book import READS, WRITES, AddressBook
from tests.differential.calls import OWNERS
from tests.support.upstream import Upstream
from toolstash.importers.python import tool_of

_REUSE_SECONDS = 300


class Way:
    """`direct(owner, asked)` and `through(owner, asked)` make one call, and give its answer."""

    def __init__(self, stack, client, closing):
        self._stack, self._closing = stack, closing
        self._clients = {owner: client.bind(person=owner) for owner in OWNERS}
        self.books = {}
        self.start_anew()

    def start_anew(self):
        self.books |= {owner: AddressBook(owner) for owner in OWNERS}

    def through(self, owner, asked):
        return self._answer_in(self._clients[owner].call(*asked))

    def in_one_turn(self, owner, calls):
        return [self._answer_in(call) for call in self._clients[owner].call_many(map(tuple, calls))]

    def _answer_in(self, call):
        return call.result if call.ok else call.raw

    def _import(self, **source):
        """The upstream is told whose book is meant in a header."""
        report = self._stack.admin("POST", "/import", {"as": "book", "reuse": _REUSE_SECONDS, **source})
        assert sorted(report.json["imported"]) == sorted(READS + WRITES), report.text
        definition = self._stack.admin("GET", "").json
        definition["upstreams"]["book"]["headers"] = {"X-Owner": "${scope:person}"}
        self._stack.apply(**definition)


class HttpApi(Way):
    """As in many real APIs, one read is a POST and one write is a GET."""

    _OPERATIONS = {  # noqa: RUF012
        "get_contact": ("GET", "/contacts/{id}", ()),
        "search_contacts": ("POST", "/search", ("sort", "options")),
        "read_profile": ("GET", "/contacts/{id}/profile", ()),
        "update_contact": ("PATCH", "/contacts/{id}", ("changes",)),
        "set_status": ("GET", "/contacts/{id}/status", ("status",)),
        "add_note": ("POST", "/contacts/{id}/notes", ("note",)),
    }

    def __init__(self, stack, client, closing):
        super().__init__(stack, client, closing)
        server = closing.enter_context(Upstream())
        server.on("/", self._serve)
        self._http = closing.enter_context(httpx.Client(base_url=server.url, trust_env=False))
        self._import(kind="openapi", document=self._description(server.url))
        search = stack.admin("GET", "/tools/search_contacts").json | {"read_only": True, "reuse": {}}
        assert stack.admin("PUT", "/tools/search_contacts", search).status == 200

    def direct(self, owner, asked):
        method, path, _ = self._OPERATIONS[asked.tool]
        rest = {name: value for name, value in asked.arguments.items() if name != "id"}
        sent = {"params" if method == "GET" else "json": rest}
        return self._http.request(
            method, path.format(**asked.arguments), headers={"X-Owner": owner}, **sent
        ).json()

    def _serve(self, request):
        for tool, (method, path, _) in self._OPERATIONS.items():
            found = re.fullmatch(path.format(id=r"(?P<id>\w+)"), request.path)
            if found and method == request.method:
                arguments = found.groupdict() | (request.query if method == "GET" else request.json)
                return self.books[request.headers["X-Owner"]].call(tool, arguments)
        raise LookupError(request.target)

    def _description(self, url):
        text, paths = {"type": "string"}, {}
        for tool, (method, path, names) in self._OPERATIONS.items():
            operation = {"operationId": tool, "parameters": [], "responses": {"200": {"description": "OK"}}}
            if "{id}" in path:
                operation["parameters"].append({"name": "id", "in": "path", "required": True, "schema": text})
            if method == "GET":
                operation["parameters"] += [{"name": name, "in": "query", "schema": text} for name in names]
            else:
                schema = {"type": "object", "properties": dict.fromkeys(names, {"type": "object"})}  # noqa: RUF024
                operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
            paths.setdefault(path, {})[method.lower()] = operation
        about = {"title": "Address book", "version": "1"}
        return {"openapi": "3.1.0", "info": about, "servers": [{"url": url}], "paths": paths}


class Changes(pydantic.BaseModel):
    city: str | None = None
    vip: bool | None = None
    custom: dict[str, Any] | None = None


class Tools:
    """One owner's book as typed Python functions."""

    def __init__(self, books, owner):
        self._call = lambda tool, **arguments: books[owner].call(tool, arguments)

    def get_contact(self, id: str) -> dict[str, Any] | str:
        return self._call("get_contact", id=id)

    def search_contacts(self, sort: dict[str, Any], options: dict[str, Any] | None = None) -> dict[str, Any]:
        return self._call("search_contacts", sort=sort, options=options)

    def read_profile(self, id: str) -> dict[str, Any]:
        return self._call("read_profile", id=id)

    def update_contact(self, id: str, changes: Changes) -> dict[str, Any]:
        return self._call("update_contact", id=id, changes=changes.model_dump(exclude_unset=True))

    def set_status(self, id: str, status: str) -> dict[str, Any]:
        return self._call("set_status", id=id, status=status)

    def add_note(self, id: str, note: dict[str, Any]) -> dict[str, Any]:
        return self._call("add_note", id=id, note=note)


class Functions(Way):
    """Both books are used by one person, so only what the functions capture keeps them apart."""

    def __init__(self, stack, client, closing):
        super().__init__(stack, client, closing)
        self._clients = {owner: client.bind(person="secretary", conversation=owner) for owner in OWNERS}
        self._plain, self._decorated, tools = {}, {}, {}
        for owner in OWNERS:
            for name in READS + WRITES:
                function = self._plain[owner, name] = getattr(Tools(self.books, owner), name)
                self._decorated[owner, name] = self._clients[owner].function(function)
                tools[name] = tool_of(name, function, name in READS).tool
        stack.apply(tools=tools | {name: tools[name] | {"reuse": {"ttl": _REUSE_SECONDS}} for name in READS})

    def direct(self, owner, asked):
        return self._plain[owner, asked.tool](**_typed(asked.arguments))

    def through(self, owner, asked):
        return self._decorated[owner, asked.tool](**_typed(asked.arguments))


def _typed(arguments):
    return {name: Changes(**value) if name == "changes" else value for name, value in arguments.items()}


class McpServer(Way):
    """The official SDK serves it, and the SDK's client makes the direct calls."""

    def __init__(self, stack, client, closing):
        super().__init__(stack, client, closing)
        self._url = closing.enter_context(_listening(self._server().streamable_http_app())) + "/mcp"
        self._portal = closing.enter_context(start_blocking_portal())
        self._sessions = {owner: self._session(owner) for owner in OWNERS}
        self._import(kind="mcp", source=self._url)

    def direct(self, owner, asked):
        result = self._portal.call(self._sessions[owner].call_tool, *asked)
        return _said(result.structured_content, [block.text for block in result.content])

    def _answer_in(self, call):
        if not call.ok:
            return call.raw
        return _said(call.result, [block["text"] for block in call.raw.get("content") or ()])

    def _session(self, owner):
        def entered(manager):
            return self._closing.enter_context(self._portal.wrap_async_context_manager(manager))

        http = entered(httpx2.AsyncClient(headers={"X-Owner": owner}, timeout=30, trust_env=False))
        return entered(mcp.Client(streamable_http_client(self._url, http_client=http)))

    def _server(self):
        server = MCPServer("book", log_level="ERROR")
        reading = server.tool(annotations=ToolAnnotations(read_only_hint=True))

        def tools(context):
            return Tools(self.books, context.request_context.request.headers["X-Owner"])

        @reading
        def get_contact(id: str, context: Context) -> dict[str, Any] | str:
            return tools(context).get_contact(id)

        @reading
        def search_contacts(
            sort: dict[str, Any], context: Context, options: dict[str, Any] | None = None
        ) -> dict[str, Any]:
            return tools(context).search_contacts(sort, options)

        @reading
        def read_profile(id: str, context: Context) -> CallToolResult:
            profile = tools(context).read_profile(id)
            return CallToolResult(
                content=[TextContent(text=profile["text"])], structured_content=profile["about"]
            )

        @server.tool()
        def update_contact(id: str, changes: Changes, context: Context) -> dict[str, Any]:
            return tools(context).update_contact(id, changes)

        @server.tool()
        def set_status(id: str, status: str, context: Context) -> dict[str, Any]:
            return tools(context).set_status(id, status)

        @server.tool()
        def add_note(id: str, note: dict[str, Any], context: Context) -> dict[str, Any]:
            return tools(context).add_note(id, note)

        return server


def _said(structured, texts):
    """An MCP result, less the text blocks that only spell out its structured content."""
    values = [structured, structured.get("result")]
    return [structured, *(text for text in texts if text not in values and _parsed(text) not in values)]


def _parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


@contextmanager
def _listening(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(30)
