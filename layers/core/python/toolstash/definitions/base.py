"""The base class and the field types that an agent file's models share."""

from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from toolstash.definitions import limits
from toolstash.definitions.scope import Level

NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"
TOOL_GLOB_PATTERN = r"^[A-Za-z0-9_*?\[\]!-]{1,128}$"
# Shorter, to leave room for the secrets that are named after an import.
IMPORT_NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_-]{0,39}$"
HEADER_NAME_PATTERN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

Name: TypeAlias = Annotated[str, Field(pattern=NAME_PATTERN)]
Ttl: TypeAlias = Annotated[int, Field(ge=1, le=limits.TTL_SECONDS)]
Dollars: TypeAlias = Annotated[float, Field(ge=0, le=1_000_000)]
Scalar: TypeAlias = str | bool | int | float
# The path to a member of a JSON document.
Place: TypeAlias = tuple[str | int, ...]


class Model(BaseModel):
    # Building validators on first use keeps unused ones out of the cold start.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class RateLimit(Model):
    """At most `runs` runs in `seconds`, across all instances. Hits are free."""

    runs: int = Field(ge=1, le=1_000_000_000)
    seconds: int = Field(ge=1, le=31 * limits.DAY)
    per: Level = Field("environment", description="Who shares the allowance.")
