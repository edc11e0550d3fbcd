"""A typed client for the gateway. It speaks only HTTP."""

from toolstash.client.admin import AdminClient, Key
from toolstash.client.agent import AsyncClient, Client
from toolstash.client.errors import ToolstashError
from toolstash.client.replies import Call, Connection, Context, ContextEntry, Part
from toolstash.client.turns import CallRequest
from toolstash.protocol.numbers import LongFloat
from toolstash.protocol.replies import CacheReport, CallError

__all__ = [
    "AdminClient",
    "AsyncClient",
    "CacheReport",
    "Call",
    "CallError",
    "CallRequest",
    "Client",
    "Connection",
    "Context",
    "ContextEntry",
    "Key",
    "LongFloat",
    "Part",
    "ToolstashError",
]
