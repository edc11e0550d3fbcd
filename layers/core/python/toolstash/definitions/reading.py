"""What a reader may ask of a result, by the built-in tool `read_result` or over REST."""

from typing import Annotated

from msgspec import Meta

from toolstash.definitions.base import Model, doc


class Reading(Model):
    select: Annotated[Annotated[str, Meta(max_length=1_000)] | None, doc("JMESPath on the result.")] = None
    find: Annotated[Annotated[str, Meta(max_length=200)] | None, doc("Plain text to look for.")] = None
    offset: Annotated[int, Meta(ge=0), doc("Where to go on: the last part's `next_offset`.")] = 0
    chars: Annotated[Annotated[int, Meta(ge=1)] | None, doc("The most to give, if less is enough.")] = None
