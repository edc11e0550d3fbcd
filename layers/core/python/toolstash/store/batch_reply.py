"""The JSON of BatchGetItem's reply."""

from typing import Any, TypedDict


class AttributeValue(TypedDict, total=False):
    """Each of DynamoDB's types, since a newer release may have stored any."""

    S: str
    N: str
    B: bytes
    SS: list[str]
    NS: list[str]
    BS: list[bytes]
    BOOL: bool
    NULL: bool
    L: list["AttributeValue"]
    M: dict[str, "AttributeValue"]


class BatchReply(TypedDict, total=False):
    Responses: dict[str, list[dict[str, AttributeValue]]]
    UnprocessedKeys: dict[str, Any]
