"""What requests may carry in their bodies and queries."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from toolstash.definitions import limits
from toolstash.definitions.base import TOOL_GLOB_PATTERN
from toolstash.definitions.scope import DEFAULT
from toolstash.definitions.tool_formats import Format
from toolstash.protocol.replies import CacheStatus, Check, Status
from toolstash.services.auth.principal import ANYONE, LABEL_PATTERN, Ability, RequestedScope

Label: TypeAlias = Annotated[str, Field(pattern=LABEL_PATTERN)]
KeyName: TypeAlias = Annotated[str, Field(max_length=200, description="For people, to tell keys apart.")]
ToolGlob: TypeAlias = Annotated[str, Field(pattern=TOOL_GLOB_PATTERN)]
SCOPE_HEADERS = ("Toolstash-Environment", "Toolstash-Account", "Toolstash-Person")
CONVERSATION_HEADERS = (*SCOPE_HEADERS, "Toolstash-Conversation")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)


class CallBody(Body):
    arguments: dict[str, Any] | None = None
    refresh: bool = Field(False, description="Run the tool, and its nested calls, anew.")
    max_age: Annotated[float, Field(ge=0)] | None = Field(None, description="Refuse older results.")
    source: Literal["live", "try", "test"] = "live"
    code: Label | None = Field(None, description="For a `caller` tool: its function's version.")


class TurnCall(CallBody):
    tool: str
    # Of any type, so that a model's mistake in one call is that call's problem alone.
    arguments: Any = Field(None, description="An object.")
    idempotency_key: str | None = None


class TurnBody(Body):
    calls: list[TurnCall] = Field(max_length=limits.TURN_CALLS)
    stop_early: bool = Field(
        False, description="Don't run the calls that come after one that is still pending, or that got 503."
    )


class RunError(Body):
    message: str
    code: str | None = Field(
        None, description="`timeout`, `connection_failed` or `interrupted`. Any other is `function_error`."
    )
    status: Annotated[int, Field(ge=100, le=599)] | None = Field(None, description="An upstream's.")


class ResultBody(Body):
    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    result: Any = None
    error: RunError | str | None = None


class InvalidateBody(Body):
    records: list[str | int] | None = Field(
        None, description="Without them, as a write that declares nothing."
    )


def _parse_time(value: object) -> object:
    with suppress(ValueError):
        if isinstance(value, str) and (moment := datetime.fromisoformat(value)).tzinfo:
            return moment
    raise PydanticCustomError("time", "must be a time with its zone, such as 2030-01-31T12:00:00Z")


class AdminKeyBody(Body):
    name: KeyName = ""
    expires_at: Annotated[datetime, BeforeValidator(_parse_time)] | None = None


class AgentKeyBody(AdminKeyBody):
    environment: Label | None = Field(None, description="The agent's first, if left out.")
    account: Label = Field(DEFAULT, description="A fixed value, or `*` to take it from a header.")
    person: Label = Field(DEFAULT, description="A fixed value, or `*` to take it from a header.")
    can: list[Ability] = Field(["call"], max_length=8)
    tools: Annotated[list[ToolGlob], Field(max_length=limits.TOOLS)] | None = Field(
        None, description="Globs for the only tools that it may see and call."
    )


class RollbackBody(Body):
    version: Annotated[int, Field(ge=1)] | None = Field(None, description="By default, the one before.")
    force: bool = Field(False, description="Even if that deletes keys, or secrets' values.")


class TestBody(Body):
    definition: dict[str, Any] | None = Field(None, description="A whole agent, to test without applying it.")


class SecretBody(Body):
    value: str = Field(min_length=1, max_length=limits.SECRET_CHARACTERS)
    environment: Label | None = None
    account: Label | None = None
    person: Label | None = None


class EraseBody(Body):
    environment: Label
    account: Label
    person: Label | None = Field(None, description="If left out, the whole account with all of its people.")

    @field_validator("account", "person")
    @classmethod
    def _is_no_wildcard(cls, name: str | None) -> str | None:
        if name == ANYONE:
            raise PydanticCustomError("wildcard", "must name one: `*` is no wildcard here")
        return name


class ScopeQuery(Query):
    environment: Label | None = None
    account: Label | None = None
    person: Label | None = None

    @property
    def scope(self) -> RequestedScope:
        return RequestedScope(self.environment, self.account, self.person)


class TestQuery(ScopeQuery):
    refresh: bool = Field(
        False, description="Run the tool, and its nested calls, even if a result is stored."
    )


class WebhookQuery(Query):
    environment: Label | None = Field(None, description="The agent's first, if left out.")
    account: Label | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, query: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in query.items() if value}


class ToolListQuery(Query):
    format: Format = "mcp"


class WaitQuery(Query):
    wait: float = Field(0, ge=0, description="Seconds to wait for the call's end; more than 25 count as 25.")


class ContextQuery(Query):
    tokens: int = Field(200_000, ge=0, le=10**9, description="The model's context window.")


class EditQuery(Query):
    keep_results: bool = Field(False, description="Keep edited tools' results until their window ends.")


class HistoryQuery(ScopeQuery):
    tool: str | None = None
    status: Status | None = None
    cache: CacheStatus | None = None
    check: Check | None = Field(None, description="How a checked hit compared with a run.")
    key: str | None = Field(None, description="A key's ID.")
    since: AwareDatetime | None = Field(None, description="Only calls that began at this time or later.")
    until: AwareDatetime | None = Field(None, description="Only calls that began before this time.")
    limit: int = Field(50, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern="^[0-9a-f]{28}$")] | None = None


class StatsQuery(Query):
    hours: int = Field(24, ge=1, le=24 * 366, description="The current hour, and so many less one before it.")
    step: int | None = Field(
        None,
        description="Also count by periods of so many seconds: whole hours, or 60 for the last hour.",
    )
    origin: AwareDatetime | None = Field(
        None, description="When one of the periods begins, such as a local midnight."
    )

    @field_validator("step")
    @classmethod
    def _is_countable(cls, step: int | None) -> int | None:
        if step is not None and step != 60 and not (0 < step <= 366 * limits.DAY and step % limits.HOUR == 0):
            raise PydanticCustomError("step", "must be 60, or whole hours in seconds")
        return step
