"""The shape of an agent file. What one part says about another is checked in `checks`."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import ConfigDict, Field, model_validator

from toolstash.definitions import limits
from toolstash.definitions.base import UUID_PATTERN, Dollars, Model, Name, RateLimit, Scalar, Ttl
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.kinds.ai import Ai
from toolstash.definitions.kinds.caller import Caller
from toolstash.definitions.kinds.code import Code
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.kinds.kind import Kind
from toolstash.definitions.kinds.lambda_ import Lambda
from toolstash.definitions.kinds.mcp import Mcp
from toolstash.definitions.kinds.remote import Upstream
from toolstash.definitions.scope import Level
from toolstash.definitions.sign_in import SignIn
from toolstash.definitions.webhooks import Webhook

DEFAULT_TTL = 60

History: TypeAlias = Literal["full", "summary"]
KeyType: TypeAlias = Literal["secret", "base64", "base64url", "hex", "pem", "der"]
Algorithm: TypeAlias = Literal[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"
]


class Reuse(Model):
    ttl: Ttl | None = Field(None, description="Seconds; 60 if neither this nor `cache` is given.")
    cache: Name | None = None
    share: Level = Field("person", description="Who may share a result.")
    mode: Literal["on", "shadow"] = Field(
        "on", description="In shadow the tool always runs, and is compared."
    )
    verify: float = Field(0, ge=0, le=1, description="The share of hits that run instead, and are compared.")
    compare: str | None = Field(None, description="JMESPath for the part of a result that must be the same.")
    stale_if_error: Annotated[int, Field(ge=1, le=limits.DAY)] | None = Field(
        None, description="Seconds past its window in which a result may answer for an upstream that is down."
    )


class ToolTest(Model):
    name: str = Field(min_length=1)
    arguments: JsonObject = {}
    expect: str | None = Field(None, description="JMESPath on the result; truthy passes.")


class Tool(Model):
    description: str = ""
    parameters: JsonObject | None = Field(None, description="A JSON Schema with an object root.")
    http: Http | None = None
    mcp: Mcp | None = None
    lambda_: Lambda | None = Field(None, alias="lambda")
    code: Code | None = None
    ai: Ai | None = None
    caller: Caller | None = None
    reuse: Reuse | None = Field(None, description="Reuse results. Only for tools that change nothing.")
    read_only: bool | None = None
    reads: list[str] | None = Field(None, description="The records that a result depends on.")
    writes: list[str] | None = Field(None, description="The records that a call changes.")
    timeout: Annotated[float, Field(ge=1, le=limits.TIMEOUT_SECONDS)] | None = None
    fails_when: str | None = Field(None, description="JMESPath on the raw result; truthy is a failure.")
    select: str | None = Field(None, description="JMESPath that trims a good result.")
    hide_output: bool = False
    internal: bool = Field(False, description="Only other tools and admins can call it.")
    approval: bool = Field(False, description="A person must approve each call.")
    accepts_caches: list[str] = Field([], description="Caches whose IDs a caller may pass as arguments.")
    saves: dict[Name, str] = Field({}, description="Secrets to replace from the reply, by JSON Pointer.")
    context: Literal["prefer", "fresh", "skip"] = "prefer"
    context_note: str | None = None
    cost: Dollars = Field(0, description="US dollars per run.")
    limit: RateLimit | None = None
    history: History | None = Field(None, description="The agent's, if left out.")
    tests: list[ToolTest] = []

    @property
    def kinds_given(self) -> list[Kind]:
        return [kind for field in KINDS if (kind := getattr(self, field))]

    @cached_property
    def kind(self) -> Kind:
        """How it runs. A tool that gives no kind fails its check, and until then counts as empty code."""
        return next(iter(self.kinds_given), None) or Code(source="")

    @property
    def schema_of_arguments(self) -> JsonObject:
        if self.caller and not self.parameters:
            # The function's own signature says what it takes.
            return {"type": "object"}
        return self.parameters or {"type": "object", "properties": {}, "additionalProperties": False}

    @property
    def parameter_names(self) -> frozenset[str]:
        return frozenset(self.schema_of_arguments.get("properties", ()))

    @property
    def nested_tools(self) -> list[str]:
        return self.kind.nested_tools

    @property
    def is_write(self) -> bool:
        """Whether the tool itself changes anything. Its nested calls count by themselves."""
        if self.writes is not None:
            return True
        if self.read_only is not None:
            return not self.read_only
        return not self.reuse and self.kind.why_a_write is not None

    @property
    def records_read(self) -> list[str] | None:
        """None means undeclared: any write may change the result."""
        return [] if self.reads is None and self.kind.is_composite else self.reads

    @property
    def seconds_allowed(self) -> float:
        return self.timeout or self.kind.default_timeout


# Each kind of tool, by the field of Tool that holds it.
KINDS: dict[str, type[Kind]] = {
    name: kind
    for name, field in Tool.model_fields.items()
    for kind in get_args(field.annotation)
    if isinstance(kind, type) and issubclass(kind, Kind)
}


class Secret(Model):
    per: Level = "environment"
    redact: bool = True
    description: str = ""


class Cache(Model):
    description: str = Field(pattern=r"\S")
    ttl: Ttl = DEFAULT_TTL
    id: Annotated[str, Field(pattern=f"^{UUID_PATTERN}$")] | None = None
    credential: bool = Field(False, description="Holds a token: encrypted, hidden and redacted.")


class Jwt(Model):
    cache: Name
    algorithm: Algorithm
    key: Name = Field(description="A secret's name.")
    key_type: KeyType | None = None
    claims: JsonObject = {}
    headers: JsonObject = {}
    backdate: int = Field(0, ge=0, description="Seconds by which `iat` is set back.")


class AgentDefinition(Model):
    model_config = ConfigDict(json_schema_extra={"patternProperties": {"^x-": {}}})

    agent: Name
    description: str = ""
    environments: dict[Name, dict[Name, Scalar]] = Field({"production": {}}, min_length=1)
    accounts: Literal["shared", "separate"] = Field(
        "shared", description="With `separate`, a write reaches only its own account's results."
    )
    history: History = Field("full", description="`summary` keeps arguments and results out of the history.")
    secrets: dict[Name, Secret] = {}
    caches: dict[Name, Cache] = {}
    jwts: dict[Name, Jwt] = {}
    upstreams: dict[Name, Upstream] = {}
    sign_in: dict[Name, SignIn] = Field({}, description="OpenID providers whose tokens act as agent keys.")
    webhooks: dict[Name, Webhook] = Field({}, description="Services that report their own changes.")
    tools: dict[Name, Tool] = Field({}, max_length=limits.TOOLS)

    @model_validator(mode="before")
    @classmethod
    def _without_extensions(cls, document: Json) -> Json:
        """Keys that start with `x-` are the author's own, such as a place for YAML anchors."""
        if not isinstance(document, dict):
            return document
        return {key: value for key, value in document.items() if not str(key).startswith("x-")}
