"""The gateway's settings: the construct's keywords, or CDK context from cdk.json and `-c`."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from ipaddress import ip_network
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from toolstash.definitions import limits

Architecture: TypeAlias = Literal["arm64", "x86_64"]

# With `-rotator` or `-gateway`, and some to spare, it fits the 64 characters of a function's name.
LONGEST_NAME = 48
# Lambda's runtime API, which hands out other callers' requests, listens in these.
RUNTIME_NETWORKS = (ip_network("127.0.0.1/32"), ip_network("169.254.0.0/16"))
# How CDK writes, within a string, a value that only CloudFormation will know.
_TOKEN = "${Token["


class InvalidSettings(ValueError):
    """A setting that can't be deployed. The message names it."""


def _shaped(pattern: str, expected: str, tokens: bool = False) -> AfterValidator:
    """With `tokens`, a CDK token passes too."""

    def check(text: str) -> str:
        if re.fullmatch(pattern, text, re.ASCII):
            return text
        if _TOKEN not in text:
            raise ValueError(f"{text!r} is not {expected}")
        if not tokens:
            raise ValueError("a token won't do here: give plain text, or the construct that it comes from")
        return text

    return AfterValidator(check)


def _as_list(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not value.lstrip().startswith("["):
        return [item.strip() for item in value.split(",") if item.strip()]
    try:
        return json.loads(value)
    except ValueError:
        raise ValueError(f"{value!r} is neither a JSON array nor a list with commas") from None


def _as_allowed_network(text: str) -> str:
    if _TOKEN in text:
        return text
    network = ip_network(text)
    if any(network.overlaps(runtime) for runtime in RUNTIME_NETWORKS):
        raise ValueError(f"{text} would let tools reach Lambda's own runtime API; give a narrower range")
    return str(network)


StackName: TypeAlias = Annotated[
    str,
    _shaped(
        rf"[A-Za-z][A-Za-z0-9-]{{0,{LONGEST_NAME - 1}}}",
        f"a letter followed by up to {LONGEST_NAME - 1} letters, digits and hyphens",
    ),
]
FunctionName: TypeAlias = Annotated[
    str,
    _shaped(
        r"(arn:aws[a-z-]*:lambda:[a-z0-9*-]+:\d{12}:function:)?[\w*-]{1,64}(:[\w$*-]+)?",
        "a Lambda function's name or ARN",
    ),
]
ModelId: TypeAlias = Annotated[
    str,
    _shaped(
        r"arn:aws[a-z-]*:bedrock:[a-z0-9*-]*:(\d{12})?:[a-z-]+/[\w.:/*-]+|(?!arn:)[\w.:*-]+",
        "the ID or ARN of a Bedrock model or inference profile",
    ),
]
GuardrailId: TypeAlias = Annotated[
    str,
    _shaped(
        r"arn:aws[a-z-]*:bedrock:[a-z0-9*-]+:\d{12}:guardrail(-profile)?/[\w.:*-]+|[a-z0-9*]+",
        "the ID or ARN of a Bedrock guardrail, or the ARN of a guardrail profile",
    ),
]
Network: TypeAlias = Annotated[str, AfterValidator(_as_allowed_network)]
SubnetId: TypeAlias = Annotated[str, _shaped(r"subnet-[0-9a-f]+", "a subnet's ID", tokens=True)]
SecurityGroupId: TypeAlias = Annotated[str, _shaped(r"sg-[0-9a-f]+", "a security group's ID", tokens=True)]
Email: TypeAlias = Annotated[
    str, _shaped(r"([^@\s,]+@[^@\s,]+\.[^@\s,]+)?", "one email address", tokens=True)
]
Listed = BeforeValidator(_as_list)


class Settings(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    name: StackName = "toolstash"
    lambda_functions: Annotated[list[FunctionName], Listed] = []
    bedrock_models: Annotated[list[ModelId], Listed] = []
    bedrock_guardrails: Annotated[list[GuardrailId], Listed] = []
    mcp_servers: str = ""
    allowed_networks: Annotated[list[Network], Listed] = []
    subnets: Annotated[list[SubnetId], Listed] = []
    security_groups: Annotated[list[SecurityGroupId], Listed] = []
    history_days: int = Field(30, ge=1, le=3650)
    prefetch_workers: int = Field(limits.PREFETCH_WORKERS, ge=0, le=1000)
    throttle_rate: int = Field(500, ge=1)
    throttle_burst: int = Field(1000, ge=1)
    alarm_email: Email = ""
    approval_email: Email = ""
    architecture: Architecture = "arm64"

    @model_validator(mode="after")
    def _vpc_is_whole(self) -> Self:
        if bool(self.subnets) != bool(self.security_groups):
            raise ValueError("subnets and security groups go together: give both or neither")
        return self

    @classmethod
    def from_keywords(cls, **keywords: object) -> Self:
        try:
            return cls.model_validate(keywords, by_name=True, by_alias=False)
        except ValidationError as error:
            raise InvalidSettings(
                "\n  ".join(["Toolstash's settings are invalid:", *_describe(error)])
            ) from None

    @classmethod
    def from_context(cls, context: Mapping[str, Any]) -> Self:
        problems = list(_misspellings(context))
        try:
            settings = cls.model_validate({key: value for key, value in context.items() if value is not None})
        except ValidationError as error:
            problems += _describe(error)
        if problems:
            raise InvalidSettings(
                "\n  ".join(["The stack's settings (cdk.json, -c) are invalid:", *problems])
            )
        return settings


def _misspellings(context: Mapping[str, Any]) -> Iterator[str]:
    """CDK keeps keys of its own in the context, so only those that resemble a setting are errors."""
    names = {name.lower(): name for name in map(to_camel, Settings.model_fields)}
    for key in context:
        similar = difflib.get_close_matches(key.lower(), names, n=1, cutoff=0.6)
        if similar and key not in names.values():
            yield f"{key}: no such setting; did you mean {names[similar[0]]}?"


def _describe(error: ValidationError) -> Iterator[str]:
    for problem in error.errors():
        is_ours = problem["type"] == "value_error"
        message = problem["ctx"]["error"] if is_ours else f"{problem['msg']} (got {problem['input']!r})"
        yield f"{problem['loc'][0]}: {message}" if problem["loc"] else str(message)
