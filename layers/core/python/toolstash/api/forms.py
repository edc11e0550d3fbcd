"""What requests may carry in their bodies and queries."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from toolstash.definitions import limits
from toolstash.definitions.scope import DEFAULT
from toolstash.protocol.replies import CacheStatus, Status
from toolstash.services.auth.principal import LABEL_PATTERN, Ability, RequestedScope
from toolstash.services.calls.tool_lists import Format

Label: TypeAlias = Annotated[str, Field(pattern=LABEL_PATTERN)]
KeyName: TypeAlias = Annotated[str, Field(max_length=200, description="For people, to tell keys apart.")]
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


class InvalidateBody(Body):
    records: list[str | int] | None = Field(
        None, description="Without them, as a write that declares nothing."
    )


class AdminKeyBody(Body):
    name: KeyName = ""


class AgentKeyBody(AdminKeyBody):
    environment: Label | None = Field(None, description="The agent's first, if left out.")
    account: Label = Field(DEFAULT, description="A fixed value, or `*` to take it from a header.")
    person: Label = Field(DEFAULT, description="A fixed value, or `*` to take it from a header.")
    can: list[Ability] = Field(["call"], max_length=8)


class SecretBody(Body):
    value: str = Field(min_length=1, max_length=limits.SECRET_CHARACTERS)
    environment: Label | None = None
    account: Label | None = None
    person: Label | None = None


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
    key: str | None = Field(None, description="A key's ID.")
    limit: int = Field(50, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern="^[0-9a-f]{28}$")] | None = None


class StatsQuery(Query):
    hours: int = Field(24, ge=1, le=24 * 366, description="The current hour, and so many less one before it.")
