"""A proxy in front of the store that sees each request, and bills it by the items that it touches."""

import json
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

import urllib3

from tests.benchmarks.prices import Units, item_size, reading, writing
from toolstash.local.loopback import LoopbackServer, Response
from toolstash.store.layout import HISTORY


@dataclass
class Traffic:
    # DynamoDB's, each as its operation and parameters.
    requests: list = field(default_factory=list)
    # By partition key.
    units: dict = field(default_factory=lambda: defaultdict(Units))
    history_bytes: int = 0
    # The service of each request that went elsewhere.
    elsewhere: list = field(default_factory=list)
    # Seconds for which each DynamoDB request is held, and how many came while no other was under way.
    delay: float = 0
    round_trips: int = 0
    under_way: int = 0

    @property
    def total(self):
        return sum(self.units.values(), Units())


class Wire(LoopbackServer):
    def __init__(self, store_url):
        super().__init__(self._relay)
        self._store_url = store_url
        self._http = urllib3.PoolManager(maxsize=32, retries=False)
        self._traffic = None
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, delay=0):
        self._traffic = Traffic(delay=delay)
        try:
            yield self._traffic
        finally:
            self._traffic = None

    def _relay(self, request):
        traffic = self._traffic
        service = re.search(r"/(\w+)/aws4_request", request.headers["Authorization"])[1]
        if traffic and service == "dynamodb":
            with self._counted(traffic):
                return self._billed(request, traffic)
        if traffic:
            traffic.elsewhere.append(service)
        return self._forward(request)

    @contextmanager
    def _counted(self, traffic):
        with self._lock:
            traffic.round_trips += not traffic.under_way
            traffic.under_way += 1
        time.sleep(traffic.delay)
        yield
        with self._lock:
            traffic.under_way -= 1

    def _billed(self, request, traffic):
        operation, parameters = parsed(request)
        written = changes(operation, parameters)
        before = [self._size(request, table, item) for table, item in written]
        response = self._forward(request)
        after = [self._size(request, table, item) for table, item in written]
        writes = zip((partition_of(item) for _, item in written), map(writing, before, after), strict=True)
        with self._lock:
            traffic.requests.append((operation, parameters))
            for partition, units in (*writes, *reads(operation, parameters, json.loads(response.body))):
                traffic.units[partition] += units
        for (_, item), size in zip(written, after, strict=True):
            if partition_of(item).startswith(HISTORY):
                traffic.history_bytes = size
        return response

    def _size(self, request, table, item):
        """Asks the store behind the contender's back. moto doesn't check the signature."""
        key = {name: item[name] for name in ("pk", "sk", "collection", "key") if name in item}
        headers = {
            "Authorization": request.headers["Authorization"],
            "X-Amz-Target": "DynamoDB_20120810.GetItem",
            "Content-Type": request.headers["Content-Type"],
        }
        body = json.dumps({"TableName": table, "Key": key})
        reply = self._http.request("POST", self._store_url, body=body, headers=headers)
        if reply.status != 200:
            raise RuntimeError(f"An item's size could not be read: {reply.data!r}")
        return item_size(reply.json().get("Item"))

    def _forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name != "Transfer-Encoding"}
        reply = self._http.request(
            request.method, self._store_url + request.target, body=request.body, headers=headers
        )
        return Response(reply.status, reply.headers.items(), reply.data)


def parsed(request):
    """A DynamoDB request's operation and parameters."""
    return request.headers["X-Amz-Target"].partition(".")[2], json.loads(request.body)


def partition_of(item):
    """Empty in FastMCP's table, whose keys have other names."""
    return item.get("pk", {}).get("S", "")


def queried_partition(parameters):
    value = re.search(r"= (:\w+)", parameters["KeyConditionExpression"])[1]
    return parameters["ExpressionAttributeValues"][value]["S"]


def reads(operation, parameters, reply):
    """Partition keys with their units. A batch is rounded up item by item, and a query as a whole."""
    consistent = parameters.get("ConsistentRead")
    if operation == "GetItem":
        yield partition_of(parameters["Key"]), reading(item_size(reply.get("Item")), consistent)
    elif operation == "Query":
        yield queried_partition(parameters), reading(sum(map(item_size, reply.get("Items", ()))), consistent)
    elif operation == "BatchGetItem":
        for table, asked in parameters["RequestItems"].items():
            for key in asked["Keys"]:
                found = next(
                    (item for item in reply["Responses"][table] if key.items() <= item.items()), None
                )
                yield partition_of(key), reading(item_size(found), asked.get("ConsistentRead"))


def changes(operation, parameters):
    """The table, and the item or its key, for each item that the request would change."""
    if operation in ("PutItem", "UpdateItem", "DeleteItem"):
        return [(parameters["TableName"], parameters.get("Item") or parameters["Key"])]
    if operation == "BatchWriteItem":
        return [
            (table, change.get("Item") or change["Key"])
            for table, requests in parameters["RequestItems"].items()
            for request in requests
            for change in request.values()
        ]
    return []
