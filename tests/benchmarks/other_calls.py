"""The store requests of the calls that the main table doesn't show. None has a target."""

from collections import Counter

from rich import box
from rich.table import Table

from tests.benchmarks.contenders import TTL_SECONDS, Toolstash
from tests.benchmarks.orders import ARGUMENTS, KB, order, order_tool

_COLUMNS = (
    "DynamoDB requests",
    "Read units",
    "Write units",
    "A million",
    "History item",
    "Log",
    "Other requests",
)
_SECRETS = ("token", "second", "third")


class _Watcher:
    """Adds a row for each call that it sees."""

    def __init__(self, bench, table, agent, instance):
        self._wire, self._table, self._instance = bench.wire, table, instance
        self.agent = agent

    def prepare(self, tool, arguments, **options):
        self._instance.invoke(self.agent.call(tool, arguments, **options))

    def see(self, what, expected, tool, arguments, **options):
        logged = self._instance.log_bytes
        with self._wire.watching() as traffic:
            cache = self._instance.invoke(self.agent.call(tool, arguments, **options)).json["cache"]
        if (cache["reason"] or cache["status"]) != expected:
            raise RuntimeError(f"{what}: expected {expected}, and got {cache}.")
        self._table.add_row(
            what,
            str(len(traffic.requests)),
            f"{traffic.total.read:g}",
            f"{traffic.total.write:g}",
            f"${traffic.total.dollars_per_million:.3f}",
            f"{traffic.history_bytes} B",
            f"{self._instance.log_bytes - logged} B",
            ", ".join(f"{count} {name.upper()}" for name, count in Counter(traffic.elsewhere).items()),
        )


def other_calls(bench):
    table = Table("Call to toolstash", *_COLUMNS, box=box.SIMPLE_HEAD)
    agent = Toolstash(bench, _tools(bench), caches={"orders": {"description": "Orders", "ttl": TTL_SECONDS}})
    with agent.start(on_wire=True) as instance:
        for scene in (_plain, _writes, _extras, _nested):
            scene(_Watcher(bench, table, agent, instance))
    with agent.start(on_wire=True) as instance, agent.start_admin() as admin:
        _first_sights(_Watcher(bench, table, agent, instance), admin)
    _with_secrets(bench, table)
    return table


def _tools(bench):
    source = "return Promise.all(['X', 'Y'].map(order_id => tools.get_order({order_id, bytes: 1024})));"
    return {
        "get_order": order_tool(bench),
        "undeclared_read": order_tool(bench, reads=None),
        "named": order_tool(bench, reuse={"cache": "orders"}),
        "not_reused": order_tool(bench, reuse=None, read_only=True),
        "cancel": bench.tool("get_order", ARGUMENTS, writes=["order:{order_id}"]),
        "undeclared_write": bench.tool("get_order", ARGUMENTS),
        "parent": {"code": {"source": source, "tools": ["get_order"]}, "reuse": {}},
    }


def _plain(watcher):
    watcher.prepare("get_order", order("A"))
    watcher.see("Hit", "hit", "get_order", order("A"))
    watcher.see("Cold miss", "cold", "get_order", order("B"))
    watcher.see("Cold miss, 50 KB", "cold", "get_order", order("B", 50 * KB))
    watcher.see("Cold miss, 1 MB", "cold", "get_order", order("B", 1024 * KB))
    watcher.see("Hit, 1 MB", "hit", "get_order", order("B", 1024 * KB))
    watcher.see("Read with reuse off", "reuse_off", "not_reused", order("A"))


def _writes(watcher):
    watcher.see("Write of one record", "reuse_off", "cancel", order("A"))
    watcher.see("Write that declares nothing", "reuse_off", "undeclared_write", order("A"))
    keyed = {"Idempotency-Key": "once"}
    watcher.see("Write with an Idempotency-Key", "reuse_off", "cancel", order("A"), headers=keyed)
    watcher.see("Miss after a write", "invalidated", "get_order", order("A"))


def _extras(watcher):
    for what, tool in (("Hit, no records declared", "undeclared_read"), ("Hit in a named cache", "named")):
        watcher.prepare(tool, order("A"))
        watcher.see(what, "hit", tool, order("A"))
    talk = {"Toolstash-Conversation": "conversation-1"}
    watcher.see("Hit in a conversation", "hit", "get_order", order("A"), headers=talk)


def _nested(watcher):
    watcher.see("Miss on a parent of two cold misses", "cold", "parent", {})
    watcher.see("Hit on that parent", "hit", "parent", {})


def _first_sights(watcher, admin):
    watcher.see("Hit, an instance's first call", "hit", "get_order", order("A"))
    watcher.agent.use_new_key(admin)
    watcher.see("Hit, first sight of a key", "hit", "get_order", order("A"))
    admin.invoke(watcher.agent.admin_event("PUT", "/tools/added", {"code": {"source": "return 1;"}}))
    watcher.see("Hit, first sight of a new definition", "hit", "get_order", order("A"))


def _with_secrets(bench, table):
    tool = order_tool(bench)
    tool["http"]["headers"]["Authorization"] = "Bearer ${secret:token}"
    agent = Toolstash(bench, {"get_order": tool}, secrets={name: {} for name in _SECRETS})
    with agent.start_admin() as admin:
        for name in _SECRETS:
            secret = {"value": f"value-of-{name}", "environment": "production"}
            admin.invoke(agent.admin_event("PUT", f"/secrets/{name}", secret))
    with agent.start(on_wire=True) as instance:
        watcher = _Watcher(bench, table, agent, instance)
        watcher.see("Three secrets, one in use: an instance's first miss", "cold", "get_order", order("A"))
        watcher.see("  a later miss", "cold", "get_order", order("B"))
        watcher.see("  a hit", "hit", "get_order", order("B"))
