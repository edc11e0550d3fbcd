"""The first write of many records, for which an instance opens a TLS connection to each stamp."""

from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.contenders import Toolstash
from tests.benchmarks.orders import order, order_tool
from tests.benchmarks.rows import compared
from tests.support.tls import TlsServer
from toolstash.definitions.limits import RECORDS

INSTANCES = 15


def first_write_cpu(bench):
    cancel = bench.tool("cancel", {"ids": {"type": "array"}}, writes=["order:{ids}"])
    ours = Toolstash(bench, {"get_order": order_tool(bench), "cancel": cancel})
    write = ours.call("cancel", {"ids": list(range(RECORDS))})
    cpu, connections = [], []
    with TemporaryDirectory() as folder, TlsServer(bench.wire.answer, folder) as store:
        settings = {"AWS_ENDPOINT_URL_DYNAMODB": store.url, "AWS_CA_BUNDLE": str(store.ca_bundle)}
        for number in range(INSTANCES):
            with ours.start(**settings) as instance:
                # A miss does what any first call would: makes the client, and imports the runner.
                instance.invoke(ours.call("get_order", order(str(number))))
                before = store.connections
                cpu.append(instance.invoke(write).cpu_ms)
                connections.append(store.connections - before)
    measure = f"CPU of a first write of {RECORDS} records, over {median(connections)} new TLS connections"
    yield compared(measure, [median(cpu)], "{:.0f} ms")
