"""A service's signed reports of its own changes."""

import re
from typing import Annotated, Literal, TypeAlias

from toolstash.definitions.base import Model, Name, doc

Signature: TypeAlias = Literal["github", "stripe", "shopify", "standard"]


class Webhook(Model):
    signature: Annotated[Signature, doc("How the service signs a delivery.")]
    secret: Annotated[Name, doc("A secret's name.")]
    records: Annotated[
        list[str] | None, doc("What has changed, with JSON Pointers into the payload in braces.")
    ] = None

    @property
    def pointers(self) -> set[str]:
        return {pointer for record in self.records or () for pointer in re.findall(r"\{(/[^{}]*)\}", record)}
