"""The shape of an agent file. What one part says about another is checked in `checks`."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from toolstash.definitions import limits
from toolstash.definitions.jsontext import JsonObject
from toolstash.definitions.scope import Level

NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"
HEADER_NAME_PATTERN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
DEFAULT_TTL = 60
_SPEAKS_OF_OTHERS = frozenset(
    {"additionalProperties", "patternProperties", "unevaluatedProperties", "dependentSchemas"}
    | {"$ref", "allOf", "anyOf", "oneOf", "if"}
)

Name: TypeAlias = Annotated[str, Field(pattern=NAME_PATTERN)]
Ttl: TypeAlias = Annotated[int, Field(ge=1, le=limits.TTL_SECONDS)]
Dollars: TypeAlias = Annotated[float, Field(ge=0, le=1_000_000)]
Scalar: TypeAlias = str | bool | int | float
Kind: TypeAlias = Literal["http", "lambda", "code", "ai"]
KeyType: TypeAlias = Literal["secret", "base64", "base64url", "hex", "pem", "der"]
Algorithm: TypeAlias = Literal[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"
]
Method: TypeAlias = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


class Model(BaseModel):
    # Building validators on first use keeps unused ones out of the cold start.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class Basic(Model):
    username: str
    password: str = ""


class Http(Model):
    method: Method = "GET"
    url: str = Field(min_length=1, description="An RFC 6570 template.")
    headers: dict[str, Scalar] = {}
    basic: Basic | None = None
    body: Any = Field(None, description="Sent as JSON.")
    form: JsonObject | None = None
    response: Literal["text"] | None = Field(None, description="Take any reply as text.")


class Lambda(Model):
    function: str = Field(min_length=1, description="A name or an ARN.")


class Code(Model):
    source: str = Field(description="The body of an async JavaScript function with `args` and `tools`.")
    tools: list[Name] = []


class Price(Model):
    input: Dollars = 0
    output: Dollars = 0


class AiModel(Model):
    provider: Literal["bedrock", "openai"]
    id: str = Field(min_length=1)
    base_url: str | None = None
    api_key: str | None = None
    price: Price | None = Field(None, description="US dollars per million tokens.")


class Ai(Model):
    instruction: str = Field(min_length=1)
    model: AiModel
    tools: list[Name] = []
    output: JsonObject | None = Field(None, description="A JSON Schema; without it the result is text.")
    max_steps: int = Field(10, ge=1, le=100)


class Reuse(Model):
    ttl: Ttl | None = Field(None, description="Seconds; 60 if neither this nor `cache` is given.")
    cache: Name | None = None
    share: Level = Field("person", description="Who may share a result.")


class ToolTest(Model):
    name: str = Field(min_length=1)
    arguments: JsonObject = {}
    expect: str | None = Field(None, description="JMESPath on the result; truthy passes.")


class Tool(Model):
    description: str = ""
    parameters: JsonObject | None = Field(None, description="A JSON Schema with an object root.")
    http: Http | None = None
    lambda_: Lambda | None = Field(None, alias="lambda")
    code: Code | None = None
    ai: Ai | None = None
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
    tests: list[ToolTest] = []

    @property
    def kind(self) -> Kind:
        return "http" if self.http else "lambda" if self.lambda_ else "code" if self.code else "ai"

    @property
    def schema_of_arguments(self) -> JsonObject:
        return self.parameters or {"type": "object", "properties": {}, "additionalProperties": False}

    @property
    def parameter_names(self) -> frozenset[str]:
        return frozenset(self.schema_of_arguments.get("properties", ()))

    def declares(self, argument: str) -> bool:
        """JSON Schema lets unlisted members pass. A schema that lists some must say so for them to count."""
        schema = self.schema_of_arguments
        is_listed = argument in schema.get("properties", ()) or argument in schema.get("required", ())
        return is_listed or not schema.get("properties") or not _SPEAKS_OF_OTHERS.isdisjoint(schema)

    @property
    def nested_tools(self) -> list[str]:
        caller = self.code or self.ai
        return caller.tools if caller else []

    @property
    def is_write(self) -> bool:
        """Whether the tool itself changes anything. Its nested calls count by themselves."""
        if self.writes is not None:
            return True
        if self.read_only is not None:
            return not self.read_only
        if self.reuse or self.code or self.ai:
            return False
        return not (self.http and self.http.method in ("GET", "HEAD"))

    @property
    def records_read(self) -> list[str] | None:
        """None means undeclared: any write may change the result."""
        return [] if self.reads is None and (self.code or self.ai) else self.reads

    @property
    def seconds_allowed(self) -> float:
        return self.timeout or (120 if self.ai else 10)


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
    agent: Name
    description: str = ""
    environments: dict[Name, dict[Name, Scalar]] = Field({"production": {}}, min_length=1)
    secrets: dict[Name, Secret] = {}
    caches: dict[Name, Cache] = {}
    jwts: dict[Name, Jwt] = {}
    tools: dict[Name, Tool] = Field({}, max_length=limits.TOOLS)
