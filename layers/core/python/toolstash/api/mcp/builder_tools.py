"""The builder's tools. A class's fields are the tool's arguments, and its docstring is what a model reads."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from toolstash.api.forms import Body, Cursor, Label, TraceId
from toolstash.api.http import Request
from toolstash.api.importing import ImportSettings
from toolstash.api.mcp import edits
from toolstash.definitions import models
from toolstash.definitions.base import Ttl, described_as, doc
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.scope import LEVELS, Level
from toolstash.protocol.mcp_content import without_file_contents
from toolstash.protocol.replies import CacheStatus, Check, Status
from toolstash.services.admin import caches, listings, tool_tests, versions
from toolstash.services.admin.definitions import Terms
from toolstash.services.auth.principal import RequestedScope
from toolstash.services.auth.session import Session, open_session
from toolstash.services.calls.preparing import CallRequest
from toolstash.services.calls.submit import submit_call
from toolstash.services.history import listing, queries
from toolstash.services.pipeline.invalidation import invalidate


class BuilderTool(Body):
    read_only: ClassVar[bool] = False

    @abstractmethod
    def run(self, request: Request, requested: RequestedScope) -> Json: ...


class ListAgents(BuilderTool):
    """List the agents. Each has its own tools, caches and history."""

    read_only = True

    def run(self, request: Request, requested: RequestedScope) -> Json:
        return {"agents": listings.list_agents(request.runtime.store)}


class _OnAgent(BuilderTool):
    agent: str

    def run(self, request: Request, requested: RequestedScope) -> Json:
        return self.run_in(open_session(request.bearer, self.agent), requested)

    @abstractmethod
    def run_in(self, session: Session, requested: RequestedScope) -> Json: ...


class _InScope(BuilderTool):
    agent: str
    tool: str
    environment: Annotated[Label | None, doc("The agent's first, if left out.")] = None
    account: Label | None = None
    person: Label | None = None

    def scope(self, requested: RequestedScope) -> RequestedScope:
        return requested._replace(**{level: own for level in LEVELS if (own := getattr(self, level))})


class _Edit(_OnAgent):
    changes: Annotated[
        JsonObject,
        doc("Only what is to change. Objects are merged, lists are replaced, null removes a field."),
    ]
    etag: Annotated[str | None, doc("As last read. The edit is refused if that is out of date.")] = None


class DescribeAgent(_OnAgent):
    """List an agent's tools (effective_ttl is null where reuse is off) and caches, its environments with
    their variables, and the names of the secrets that tools may refer to."""

    read_only = True

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        snapshot = session.snapshot
        brief = ("name", "description", "kind", "is_write", "may_write", "effective_ttl")
        return {
            "description": snapshot.definition.description,
            "environments": snapshot.environments,
            "secret_names": list(snapshot.definition.secrets),
            **{
                name: snapshot.document[name] for name in ("sign_in", "webhooks") if name in snapshot.document
            },
            "tools": [{name: tool.get(name) for name in brief} for tool in listings.list_tools(snapshot)],
            "caches": [
                cache | {"etag": edits.read(snapshot, "caches", cache["name"])["etag"]}
                for cache in listings.list_caches(snapshot)
            ],
        }


class GetTool(_OnAgent):
    """Read a tool's whole definition, with its etag."""

    read_only = True
    tool: str

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return edits.read(session.snapshot, "tools", self.tool)


class CreateTool(_OnAgent):
    """Add a tool, with exactly one of http, mcp, lambda, code and ai. Agents can call it at once. Example:
    {"description": "Look up an order.", "parameters": {"type": "object", "properties": {"id": {"type":
    "string"}}, "required": ["id"]}, "http": {"url": "https://api.shop.example/orders/{id}"}}"""

    tool: Annotated[str, doc("The new tool's name.")]
    # The check of the whole agent judges it, with better messages.
    definition: Annotated[Any, described_as(models.Tool)]

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return edits.create(session, "tools", self.tool, self.definition)


class EditTool(_Edit):
    """Change some fields of a tool (see create_tool) and keep the rest. A change to what the tool does
    drops its stored results."""

    tool: str

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return edits.change(session, "tools", self.tool, self.changes, self.etag)


class ImportTools(ImportSettings, BuilderTool):
    """Make tools from an OpenAPI or Swagger document, or from an MCP server, in place of writing them. The
    agent is made if it is missing. Begin with dry_run to see what there is, and then name what is needed
    in `only`. A person must then set the `unset_secrets`."""

    agent: str

    def run(self, request: Request, requested: RequestedScope) -> Json:
        report = self.import_into(request, self.agent, headers={})
        # Hundreds of tools are a lot for a model to read, so it is told of each only once.
        repeated = ("imported", "read_only") if self.dry_run else ("tools",)
        return {key: value for key, value in report.items() if key not in repeated}


class SetReuse(_OnAgent):
    """Turn the reuse of a tool's results on or off. While it is on, a repeated call does not run the tool,
    so never turn it on for a tool that changes anything. Settings that are left out stay as they are."""

    tool: str
    enabled: bool
    ttl: Annotated[Ttl | None, doc("Seconds for which a result is reused; 60 at first.")] = None
    cache: Annotated[str | None, doc("A named cache to fill, in place of ttl.")] = None
    share: Annotated[Level | None, doc("Who may share a result; one person at first.")] = None

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        reuse = self.as_dict(without={"agent", "tool", "enabled"}, with_defaults=False)
        # Either of these takes the other's place.
        replaced = {"ttl": None, "cache": None} if reuse.keys() & {"ttl", "cache"} else {}
        return edits.change(
            session, "tools", self.tool, {"reuse": replaced | reuse if self.enabled else None}
        )


class CreateCache(_OnAgent):
    """Add a named cache. One tool fills it (see set_reuse), and others can use its value as ${cache:NAME}.
    Plain reuse needs none."""

    cache: Annotated[str, doc("The new cache's name.")]
    definition: Annotated[Any, described_as(models.Cache)]

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return edits.create(session, "caches", self.cache, self.definition)


class EditCache(_Edit):
    """Change some fields of a named cache, such as description or ttl, and keep the rest."""

    cache: str

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return edits.change(session, "caches", self.cache, self.changes, self.etag)


class ListVersions(_OnAgent):
    """List an agent's last 20 definitions, newest first, each with the parts that it changed."""

    read_only = True

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return {"versions": versions.list_versions(session.runtime.store, self.agent)}


class Rollback(_OnAgent):
    """Apply an earlier version of the whole agent, which undoes every edit since, whoever made it. The tools
    that it changes lose their stored results. It is refused where it would delete keys or secrets."""

    version: Annotated[int, Meta(ge=1), doc("From list_versions.")]

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        done = versions.roll_back(session.runtime.store, self.agent, self.version, Terms(session.principal))
        return {"restored": done["restored"]}


class Clear(_OnAgent):
    """Drop the stored results of one tool, or of one named cache, for everyone. Settings stay."""

    tool: str | None = None
    cache: str | None = None

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        if self.tool and not self.cache:
            caches.clear_tool(session, self.tool)
        elif self.cache and not self.tool:
            caches.clear_cache(session, self.cache)
        else:
            raise Invalid([Finding((), "Name either a `tool` or a `cache`.")])
        return {"cleared": True}


class Invalidate(_OnAgent):
    """Report a change that was made outside the gateway, so that the stored results it affects miss."""

    environment: Label
    account: Annotated[Label | None, doc("Needed where the agent's accounts are separate.")] = None
    records: Annotated[list[str] | None, doc('Such as "order:42". If left out, anything.')] = None

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        environment = session.scope(RequestedScope(self.environment)).environment
        invalidate(session.runtime.store, session.snapshot, environment, self.account, self.records)
        return {"invalidated": True}


class TryTool(_InScope):
    """Call a tool for real: one that changes something does change it. `status` says how the call ended,
    and `cache` whether it was a hit, or why not. Follow a call that has not ended with get_call."""

    arguments: JsonObject = {}
    refresh: Annotated[bool, doc("Run the tool even if a result is stored.")] = False

    def run(self, request: Request, requested: RequestedScope) -> Json:
        wanted = CallRequest(self.tool, self.arguments, self.refresh, source="try")
        call = submit_call(request.bearer, self.agent, self.scope(requested), wanted)
        shown: JsonObject = without_file_contents(call.as_json())
        return shown


class RunTests(_InScope):
    """Run the `tests` in a tool's definition, as real calls. get_call shows what each call returned."""

    refresh: Annotated[bool, doc("Run the tool even if a result is stored.")] = False
    changes: Annotated[
        JsonObject | None,
        doc("As for edit_tool, or a whole new tool: to test that first, without applying it."),
    ] = None

    def run(self, request: Request, requested: RequestedScope) -> Json:
        session = open_session(request.bearer, self.agent)
        draft = None if self.changes is None else edits.draft(session.snapshot, self.tool, self.changes)
        tests = tool_tests.run_tests(session, self.scope(requested), self.tool, self.refresh, draft)
        for test in tests:
            del test["call"]["result"]
            test["call"].pop("content", None)
        return {"tests": tests}


class ListCalls(_OnAgent):
    """Read an agent's history, newest first: each call's status, and why it was a hit or a miss."""

    read_only = True
    tool: str | None = None
    status: Status | None = None
    cache: CacheStatus | None = None
    check: Annotated[Check | None, doc("`different` finds the hits that would have been wrong.")] = None
    environment: Label | None = None
    account: Label | None = None
    person: Label | None = None
    nested: Annotated[bool, doc("Also list a call if one of its nested calls matches.")] = False
    trace_id: Annotated[TraceId | None, doc("Only the calls of this OpenTelemetry trace.")] = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    cursor: Annotated[Cursor | None, doc("From the page before.")] = None

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        wanted = listing.CallFilter(**self.as_dict(without={"agent", "limit", "cursor"}))
        return listing.list_calls(session, wanted, self.limit, self.cursor)


class GetCall(_OnAgent):
    """Read one call: its arguments, the start of its result, its logs and its nested calls."""

    read_only = True
    id: str

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        return queries.describe_call(session, self.id)


class Backtest(_OnAgent):
    """Replay the agent's recent calls against a definition, and count the hits that it would have given and
    how many of those would have been wrong. No tool runs and nothing is changed, so try `reuse`, `reads` and
    `writes` here before you edit a tool. Only calls that really ran can show a hit to be wrong."""

    read_only = True
    changes: Annotated[
        JsonObject,
        doc(
            "Laid over the definition: objects are merged, lists are replaced, null removes a field. "
            'Such as {"tools": {"get_order": {"reuse": {"ttl": 60}, "reads": ["order:{id}"]}}}'
        ),
    ] = {}
    definition: Annotated[JsonObject | None, doc("A whole agent; the applied one if left out.")] = None

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        from toolstash.definitions.includes import merge_patch
        from toolstash.services.admin.advising import run_backtest

        base = session.snapshot.document if self.definition is None else self.definition
        return run_backtest(session, merge_patch(base, self.changes), None)


class Advise(_OnAgent):
    """Propose reuse, ttls, records and `prefetch` rules from the agent's recent calls, with evidence,
    and name the declarations that those calls contradict. Nothing is changed. It is evidence, not proof."""

    read_only = True

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        from toolstash.services.admin.advising import give_advice

        return {name: part for name, part in give_advice(session, None, None).items() if name != "definition"}


class PreviewPrefetch(_OnAgent):
    """Try a `prefetch` rule on a tool's latest recorded call, and list the calls that would have followed
    it. No tool runs and nothing is changed."""

    read_only = True
    tool: Annotated[str, doc("The tool that is to have the rule.")]
    rule: models.Prefetch

    def run_in(self, session: Session, requested: RequestedScope) -> Json:
        from toolstash.services.admin.prefetch_previews import preview_rule

        return preview_rule(session, self.tool, self.rule)


TOOLS: dict[str, type[BuilderTool]] = {
    "list_agents": ListAgents,
    "describe_agent": DescribeAgent,
    "get_tool": GetTool,
    "create_tool": CreateTool,
    "edit_tool": EditTool,
    "import_tools": ImportTools,
    "set_reuse": SetReuse,
    "create_cache": CreateCache,
    "edit_cache": EditCache,
    "list_versions": ListVersions,
    "rollback": Rollback,
    "clear": Clear,
    "invalidate": Invalidate,
    "try_tool": TryTool,
    "run_tests": RunTests,
    "list_calls": ListCalls,
    "get_call": GetCall,
    "backtest": Backtest,
    "advise": Advise,
    "preview_prefetch": PreviewPrefetch,
}
