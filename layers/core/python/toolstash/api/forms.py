"""What requests may carry in their bodies and queries."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypeAlias

from msgspec import UNSET, Meta, UnsetType, field

from toolstash.definitions import limits
from toolstash.definitions.base import TOOL_GLOB_PATTERN, Model, doc, matching
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.scope import DEFAULT
from toolstash.definitions.tool_formats import Format
from toolstash.protocol.replies import CacheStatus, Check, Status
from toolstash.services.auth.principal import ANYONE, LABEL_PATTERN, Ability, RequestedScope

Label: TypeAlias = Annotated[str, matching(LABEL_PATTERN)]
KeyName: TypeAlias = Annotated[str, Meta(max_length=200), doc("For people, to tell keys apart.")]
ToolGlob: TypeAlias = Annotated[str, matching(TOOL_GLOB_PATTERN)]
Cursor: TypeAlias = Annotated[str, matching("^[0-9a-f]{28}$")]
TraceId: TypeAlias = Annotated[str, matching("^[0-9a-f]{32}$")]
SCOPE_HEADERS = ("Toolstash-Environment", "Toolstash-Account", "Toolstash-Person")
CONVERSATION_HEADERS = (*SCOPE_HEADERS, "Toolstash-Conversation")


class Body(Model):
    pass


class Query(Model):
    is_strict = False


class _Moment(datetime):
    """Any ISO 8601 time with its zone. msgspec's own would refuse one without seconds."""

    @classmethod
    def read(cls, value: object) -> Self:
        with suppress(ValueError):
            if isinstance(value, str) and (moment := cls.fromisoformat(value)).tzinfo:
                return moment
        raise ValueError("must be a time with its zone, such as 2030-01-31T12:00:00Z")


Time: TypeAlias = Annotated[_Moment, Meta(extra_json_schema={"type": "string", "format": "date-time"})]


class CallBody(Body):
    arguments: dict[str, Any] | None = None
    refresh: Annotated[bool, doc("Run the tool, and its nested calls, anew.")] = False
    max_age: Annotated[Annotated[float, Meta(ge=0)] | None, doc("Refuse older results.")] = None
    source: Literal["live", "try", "test"] = "live"
    code: Annotated[Label | None, doc("For a `caller` tool: its function's version.")] = None


class TurnCall(CallBody):
    tool: str
    # Of any type, so that a model's mistake in one call is that call's problem alone.
    arguments: Annotated[Any, doc("An object.")] = None
    idempotency_key: str | None = None


class TurnBody(Body):
    calls: Annotated[list[TurnCall], Meta(max_length=limits.TURN_CALLS)]
    stop_early: Annotated[
        bool | None,
        doc(
            "Don't run the calls that come after one that is still pending, or that got 503. "
            "If it is left out, the turn stops at the first write after such a call."
        ),
    ] = None


class RunError(Body):
    message: str
    code: Annotated[
        str | None, doc("`timeout`, `connection_failed` or `interrupted`. Any other is `function_error`.")
    ] = None
    status: Annotated[Annotated[int, Meta(ge=100, le=599)] | None, doc("An upstream's.")] = None


class ResultBody(Body):
    schema_keywords = {"minProperties": 1}

    result: Any | UnsetType = UNSET
    error: RunError | str | None = None
    called_tools: Annotated[bool, doc("The run called other tools, so its outcome is not reused.")] = False
    unset_fields: Annotated[
        list[list[str]] | None,
        doc("For each model in the result, the fields that hold a default. They come back in `content`."),
    ] = None


class DecisionBody(Body):
    reason: Annotated[
        Annotated[str, Meta(max_length=1000)] | None, doc("The caller and its model are told this.")
    ] = None


class InvalidateBody(Body):
    records: Annotated[list[str | int] | None, doc("Without them, as a write that declares nothing.")] = None


class AdminKeyBody(Body):
    name: KeyName = ""
    expires_at: Time | None = None


class AgentKeyBody(AdminKeyBody):
    environment: Annotated[Label | None, doc("The agent's first, if left out.")] = None
    account: Annotated[Label, doc("A fixed value, or `*` to take it from a header.")] = DEFAULT
    person: Annotated[Label, doc("A fixed value, or `*` to take it from a header.")] = DEFAULT
    can: Annotated[list[Ability], Meta(max_length=8, extra_json_schema={"default": ["call"]})] = field(
        default_factory=lambda: ["call"]
    )
    tools: Annotated[
        Annotated[list[ToolGlob], Meta(max_length=limits.TOOLS)] | None,
        doc("Globs for the only tools that it may see and call."),
    ] = None


class RollbackBody(Body):
    version: Annotated[Annotated[int, Meta(ge=1)] | None, doc("By default, the one before.")] = None
    force: Annotated[bool, doc("Even if that deletes keys, or secrets' values.")] = False
    same_people: Annotated[bool, doc("Even if that changes a sign-in's `issuer` or `person`.")] = False


class TestBody(Body):
    definition: Annotated[dict[str, Any] | None, doc("A whole agent, to test without applying it.")] = None


class SecretBody(Body):
    value: Annotated[str, Meta(min_length=1, max_length=limits.SECRET_CHARACTERS)]
    environment: Label | None = None
    account: Label | None = None
    person: Label | None = None


class EraseBody(Body):
    environment: Label
    account: Label
    person: Annotated[Label | None, doc("If left out, the whole account with all of its people.")] = None

    def __post_init__(self) -> None:
        if places := [(name,) for name in ("account", "person") if getattr(self, name) == ANYONE]:
            raise Invalid([Finding(place, "must name one: `*` is no wildcard here") for place in places])


class ScopeQuery(Query):
    environment: Label | None = None
    account: Label | None = None
    person: Label | None = None

    @property
    def scope(self) -> RequestedScope:
        return RequestedScope(self.environment, self.account, self.person)


class TestQuery(ScopeQuery):
    refresh: Annotated[bool, doc("Run the tool, and its nested calls, even if a result is stored.")] = False


class WebhookQuery(Query):
    environment: Annotated[Label | None, doc("The agent's first, if left out.")] = None
    account: Label | None = None

    @classmethod
    def without_ignored(cls, query: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in query.items() if value}


class ToolListQuery(Query):
    format: Format = "mcp"
    all: Annotated[bool, doc("Also the tools that a model would have to search for.")] = False


class WaitQuery(Query):
    wait: Annotated[
        float, Meta(ge=0), doc("Seconds to wait for the call's end; more than 25 count as 25.")
    ] = 0


class ContextQuery(Query):
    tokens: Annotated[int, Meta(ge=0, le=10**9), doc("The model's context window.")] = 200_000


class EditQuery(Query):
    keep_results: Annotated[bool, doc("Keep edited tools' results until their window ends.")] = False


class HistoryQuery(ScopeQuery):
    tool: str | None = None
    status: Status | None = None
    cache: CacheStatus | None = None
    check: Annotated[Check | None, doc("How a checked hit compared with a run.")] = None
    key: Annotated[str | None, doc("A key's ID.")] = None
    nested: Annotated[bool, doc("Also list a call if one of its nested calls matches.")] = False
    trace_id: Annotated[TraceId | None, doc("The ID of a W3C trace, in 32 hex digits.")] = None
    since: Annotated[Time | None, doc("Only calls that began at this time or later.")] = None
    until: Annotated[Time | None, doc("Only calls that began before this time.")] = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: Cursor | None = None


class StatsQuery(Query):
    hours: Annotated[
        int, Meta(ge=1, le=24 * 366), doc("The current hour, and so many less one before it.")
    ] = 24
    step: Annotated[
        int | None, doc("Also count by periods of so many seconds: whole hours, or 60 for the last hour.")
    ] = None
    origin: Annotated[Time | None, doc("When one of the periods begins, such as a local midnight.")] = None

    def __post_init__(self) -> None:
        step = self.step
        if step is not None and step != 60 and not (0 < step <= 366 * limits.DAY and step % limits.HOUR == 0):
            raise Invalid([Finding(("step",), "must be 60, or whole hours in seconds")])
