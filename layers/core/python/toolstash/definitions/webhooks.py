"""A service's signed reports of its own changes."""

import re
from typing import Literal, TypeAlias

from pydantic import Field

from toolstash.definitions.base import Model, Name

Signature: TypeAlias = Literal["github", "stripe", "shopify", "standard"]


class Webhook(Model):
    signature: Signature = Field(description="How the service signs a delivery.")
    secret: Name = Field(description="A secret's name.")
    records: list[str] | None = Field(
        None, description="What has changed, with JSON Pointers into the payload in braces."
    )

    @property
    def pointers(self) -> set[str]:
        return {pointer for record in self.records or () for pointer in re.findall(r"\{(/[^{}]*)\}", record)}
