"""The shape of an agent file. What one part says about another is checked in `checks`."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias, get_args

from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import replace

from toolstash.definitions import limits
from toolstash.definitions.base import (
    TOOL_GLOB_PATTERN,
    UUID_PATTERN,
    Dollars,
    Model,
    Name,
    RateLimit,
    Scalar,
    Text,
    Timeout,
    Ttl,
    doc,
    matching,
)
from toolstash.definitions.effects import says_it_writes
from toolstash.definitions.jsontext import Json, JsonObject
from toolstash.definitions.kinds.ai import Ai
from toolstash.definitions.kinds.caller import Caller
from toolstash.definitions.kinds.code import Code
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.kinds.kind import Kind
from toolstash.definitions.kinds.lambda_ import Lambda
from toolstash.definitions.kinds.mcp import Mcp
from toolstash.definitions.kinds.remote import Upstream
from toolstash.definitions.read_rules import ReadRule
from toolstash.definitions.scope import Level
from toolstash.definitions.sign_in import SignIn
from toolstash.definitions.webhooks import Webhook

DEFAULT_TTL = 60
DEFAULT_MOST_PREFETCHES = 10

ResultChars: TypeAlias = Annotated[int, Meta(ge=500, le=1_000_000)]
History: TypeAlias = Literal["full", "summary"]
KeyType: TypeAlias = Literal["secret", "base64", "base64url", "hex", "pem", "der"]
Algorithm: TypeAlias = Literal[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"
]


class Reuse(Model):
    ttl: Annotated[Ttl | None, doc("Seconds; 60 if neither this nor `cache` is given.")] = None
    cache: Name | None = None
    share: Annotated[Level, doc("Who may share a result.")] = "person"
    mode: Annotated[Literal["on", "shadow"], doc("In shadow the tool always runs, and is compared.")] = "on"
    verify: Annotated[
        float, Meta(ge=0, le=1), doc("The share of hits that run instead, and are compared.")
    ] = 0
    compare: Annotated[str | None, doc("JMESPath for the part of a result that must be the same.")] = None
    stale_if_error: Annotated[
        Annotated[int, Meta(ge=1, le=limits.DAY)] | None,
        doc("Seconds past its window in which a result may answer for an upstream that is down."),
    ] = None


class Annotations(Model, rename="camel", omit_defaults=True):
    """MCP's hints for a client. `readOnlyHint` is not among them, since toolstash decides that."""

    destructive_hint: Annotated[bool | None, doc("It may destroy something, and not only add.")] = None
    idempotent_hint: Annotated[bool | None, doc("Repeating a call changes nothing more.")] = None
    open_world_hint: Annotated[bool | None, doc("It deals with the world outside, such as the web.")] = None


class Prefetch(Model):
    """Calls that the worker makes after one of this tool, so that their results are ready."""

    tool: Annotated[Name, doc("A read with `reuse`.")]
    arguments: Annotated[
        Text, doc("JMESPath on `arguments` and `result`, which gives an object or a list of them.")
    ]
    with_: Annotated[Text | None, doc("JMESPath likewise, for an object of arguments that all get.")] = field(
        default=None, name="with"
    )
    max: Annotated[int, Meta(ge=1, le=limits.RULE_PREFETCHES), doc("The most calls that it makes.")] = (
        DEFAULT_MOST_PREFETCHES
    )


class ToolTest(Model):
    name: Text
    arguments: JsonObject = {}
    expect: Annotated[str | None, doc("JMESPath on the result; truthy passes.")] = None


class Tool(Model, dict=True):
    description: str = ""
    parameters: Annotated[JsonObject | None, doc("A JSON Schema with an object root.")] = None
    http: Http | None = None
    mcp: Mcp | None = None
    lambda_: Lambda | None = field(default=None, name="lambda")
    code: Code | None = None
    ai: Ai | None = None
    caller: Caller | None = None
    reuse: Annotated[Reuse | None, doc("Reuse results. Only for tools that change nothing.")] = None
    read_only: Annotated[
        bool | ReadRule | None, doc("Whether it changes nothing, or a rule that tells so of each call.")
    ] = None
    annotations: Annotated[Annotations | None, doc("Hints that the MCP tool list passes on.")] = None
    reads: Annotated[list[str] | None, doc("The records that a result depends on.")] = None
    writes: Annotated[list[str] | None, doc("The records that a call changes.")] = None
    prefetch: Annotated[
        list[Prefetch], Meta(max_length=limits.PREFETCH_RULES), doc("What to fetch ahead after a call.")
    ] = []
    timeout: Timeout | None = None
    fails_when: Annotated[str | None, doc("JMESPath on the raw result; truthy is a failure.")] = None
    select: Annotated[str | None, doc("JMESPath that trims a good result.")] = None
    result_chars: Annotated[
        ResultChars | UnsetType | None, doc("In place of `for_models.result_chars`. Null means whole.")
    ] = UNSET
    hide_output: bool = False
    internal: Annotated[bool, doc("Only other tools and admins can call it.")] = False
    approval: Annotated[bool, doc("A person must approve each call.")] = False
    accepts_caches: Annotated[list[str], doc("Caches whose IDs a caller may pass as arguments.")] = []
    saves: Annotated[dict[Name, str], doc("Secrets to replace from the reply, by JSON Pointer.")] = {}
    context: Annotated[
        Literal["prefer", "fresh", "skip"] | UnsetType, Meta(extra_json_schema={"default": "prefer"})
    ] = UNSET
    context_note: str | None = None
    cost: Annotated[Dollars, doc("US dollars per run.")] = 0
    limit: RateLimit | None = None
    history: Annotated[History | None, doc("The agent's, if left out.")] = None
    tests: list[ToolTest] = []

    @property
    def kinds_given(self) -> list[Kind]:
        return [kind for name in KINDS if (kind := getattr(self, name))]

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

    @cached_property
    def is_write(self) -> bool:
        """Whether the tool itself changes anything. Its nested calls count by themselves."""
        if self.writes is not None or self.does_both:
            return True
        if self.read_only is not None:
            return not self.read_only
        return not self.is_reused and self.kind.why_a_write is not None

    @property
    def does_both(self) -> bool:
        """Whether each call is judged by itself. Such a tool counts as a write until its call is known."""
        return isinstance(self.read_only, ReadRule)

    @property
    def as_read(self) -> "Tool":
        """The tool as it is to a call that was judged a read."""
        return replace(self, read_only=True, writes=None, approval=False) if self.does_both else self

    @property
    def as_write(self) -> "Tool":
        """The tool as it is to a call that was judged a write."""
        return replace(self, read_only=False, reads=None, reuse=None) if self.does_both else self

    def is_write_by_its_words(self, name: str) -> bool:
        """Whether it is a read only for being a GET, though its name or description says that it writes."""
        if self.http is None or self.is_write:
            return False
        is_meant_as_a_read = self.is_reused or self.read_only or self.reads is not None or self.http.paginate
        return not is_meant_as_a_read and says_it_writes(name, self.description)

    @property
    def is_reused(self) -> bool:
        """Whether it serves hits. Shadow only tries reuse out, and so doesn't make a tool a read."""
        return self.reuse is not None and self.reuse.mode == "on"

    @property
    def sends_mutation(self) -> bool:
        return self.http is not None and self.http.sends_mutation

    @property
    def records_read(self) -> list[str] | None:
        """None means undeclared: any write may change the result."""
        if self.reads is None and self.kind.is_composite and not self.does_both:
            return []
        return self.reads

    @property
    def seconds_allowed(self) -> float:
        return self.timeout or self.kind.default_timeout


# Each kind of tool, by the field of Tool that holds it.
KINDS: dict[str, type[Kind]] = {
    name: kind
    for name, annotation in Tool.__annotations__.items()
    for kind in get_args(annotation)
    if isinstance(kind, type) and issubclass(kind, Kind)
}


class Secret(Model):
    per: Level = "environment"
    redact: bool = True
    description: str = ""


class Cache(Model):
    description: Annotated[str, matching(r"\S")]
    ttl: Ttl = DEFAULT_TTL
    id: Annotated[str, matching(f"^{UUID_PATTERN}$")] | None = None
    credential: Annotated[bool, doc("Holds a token: encrypted, hidden and redacted.")] = False


class Jwt(Model):
    cache: Name
    algorithm: Algorithm
    key: Annotated[Name, doc("A secret's name.")]
    key_type: KeyType | None = None
    claims: JsonObject = {}
    headers: JsonObject = {}
    backdate: Annotated[int, Meta(ge=0), doc("Seconds by which `iat` is set back.")] = 0


class ForModels(Model):
    """What goes to a model. A program that calls a tool gets all of it in any case."""

    result_chars: Annotated[
        ResultChars | None, doc("A longer result reaches a model as a preview, which `read_result` reads on.")
    ] = None
    tools: Annotated[
        Literal["all", "search"],
        doc("With `search`, a model finds tools by words, and isn't given them all."),
    ] = "all"
    always: Annotated[
        list[Annotated[str, matching(TOOL_GLOB_PATTERN)]],
        Meta(max_length=limits.TOOLS),
        doc("Names or globs, listed beside the search."),
    ] = []


class AgentDefinition(Model):
    schema_keywords = {"patternProperties": {"^x-": {}}}

    agent: Name
    description: str = ""
    environments: Annotated[
        dict[Name, dict[Name, Scalar]], Meta(min_length=1, extra_json_schema={"default": {"production": {}}})
    ] = field(default_factory=lambda: {"production": {}})
    accounts: Annotated[
        Literal["shared", "separate"], doc("With `separate`, a write reaches only its own account's results.")
    ] = "shared"
    history: Annotated[History, doc("`summary` keeps arguments and results out of the history.")] = "full"
    for_models: ForModels = ForModels()
    secrets: dict[Name, Secret] = {}
    caches: dict[Name, Cache] = {}
    jwts: dict[Name, Jwt] = {}
    upstreams: dict[Name, Upstream] = {}
    sign_in: Annotated[dict[Name, SignIn], doc("OpenID providers whose tokens act as agent keys.")] = {}
    webhooks: Annotated[dict[Name, Webhook], doc("Services that report their own changes.")] = {}
    tools: Annotated[dict[Name, Tool], Meta(max_length=limits.TOOLS)] = {}

    @classmethod
    def without_ignored(cls, document: Json) -> Json:
        """Keys that start with `x-` are the author's own, such as a place for YAML anchors."""
        if not isinstance(document, dict):
            return document
        return {key: value for key, value in document.items() if not str(key).startswith("x-")}
