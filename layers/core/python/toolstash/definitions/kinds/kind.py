"""What the rest of toolstash asks of a kind of tool."""

from collections.abc import Set
from typing import ClassVar

from msgspec import Struct

from toolstash.definitions.base import Model, Place
from toolstash.definitions.jsontext import JsonObject


class TemplateRules(Struct, frozen=True):
    """What may stand in one templated field."""

    # An RFC 6570 template, in which every pair of braces is an expression.
    is_url: bool = False
    takes_arguments: bool = True
    # Secrets and credentials.
    takes_secrets: bool = True
    # Braces that name no argument are sent as they are. Otherwise they are reported as a typo.
    braces_are_text: bool = False
    # It authenticates the request, so a cache that stands here must be a credential.
    authorizes: bool = False


# Says what runs, and shows in errors and the history.
TARGET = TemplateRules(takes_arguments=False, takes_secrets=False)


class Kind(Model):
    """How a tool runs. The defaults are the safe ones: a field that a subclass forgets to list is searched
    for secrets and drops results when it is edited, and the tool counts as a write.
    """

    # The tool's field that holds these settings.
    name: ClassVar[str]
    # The module with `run(job) -> Outcome`, imported on first use. A `caller` tool has none.
    runner: ClassVar[str]
    default_timeout: ClassVar[float] = 10
    # The fields that hold no templates, and those that shape no result. An inner one is as `model.price`.
    literal_fields: ClassVar[Set[str]] = frozenset()
    cosmetic_fields: ClassVar[Set[str]] = frozenset()
    # It reaches the world only through other tools, which answer for their own reads and writes.
    is_composite: ClassVar[bool] = False
    # Its arguments and its nested results are shown to a model.
    has_model: ClassVar[bool] = False
    # A 401 means that it did nothing, so it may run again with a renewed credential.
    repeats_after_401: ClassVar[bool] = False

    @property
    def nested_tools(self) -> list[str]:
        return []

    @property
    def upstream_name(self) -> str | None:
        """Only a `Remote` kind can name an upstream."""
        return None

    @property
    def why_a_write(self) -> str | None:
        """Why the tool counts as a write if it declares nothing, or None if it then counts as a read."""
        return None if self.is_composite else f"it is a `{self.name}` tool"

    def templated_fields(self) -> JsonObject:
        return self.as_dict(without=self.literal_fields)

    def template_rules(self, field: Place) -> TemplateRules:
        return TemplateRules()

    def fingerprinted_fields(self) -> JsonObject:
        """Defaults are left out, so that a release can add a field without dropping anyone's results."""
        return self.as_dict(without=self.cosmetic_fields, with_defaults=False)
