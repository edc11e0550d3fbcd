"""A proxy in front of the store that throttles each partition key, as DynamoDB would."""

import json
from collections import defaultdict
from dataclasses import replace

from tests.benchmarks.prices import Units
from tests.benchmarks.wire import Traffic, Wire, changes, parsed, partition_of, queried_partition
from toolstash.local.loopback import Response

_REFUSAL = {
    "__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException",
    "message": "Throughput exceeds the current capacity of a partition.",
}


class ThrottlingProxy(Wire):
    """A partition serves `capacity` in a second, and the test says when a second is over.

    A request is let in while its partition has any room, and billed afterwards. A batch is served in part,
    and the rest comes back unprocessed. It is refused only if none of it can be served.
    """

    def __init__(self, store_url, capacity):
        super().__init__(store_url)
        self.capacity = capacity
        # By the start of a partition key: what others have taken of each such partition in this second.
        self.taken = {}
        self._traffic = Traffic()
        # The operation and partition key of each item that was turned away.
        self.throttled = []

    def next_second(self):
        self._traffic, self.taken = Traffic(), {}

    def _billed(self, request, traffic):
        operation, parameters = parsed(request)
        if operation in ("BatchGetItem", "BatchWriteItem"):
            return self._in_part(request, traffic)
        if operation == "Scan":
            return super()._billed(request, traffic)
        if operation == "Query":
            partition = queried_partition(parameters)
        else:
            partition = partition_of(parameters.get("Item") or parameters["Key"])
        [is_let_in] = self._let_in(operation, [partition])
        return super()._billed(request, traffic) if is_let_in else _json(400, _REFUSAL)

    def _in_part(self, request, traffic):
        operation, parameters = parsed(request)
        [(table, asked)] = parameters["RequestItems"].items()
        is_read = operation == "BatchGetItem"
        members = asked["Keys"] if is_read else asked
        items = members if is_read else [item for _, item in changes(operation, parameters)]
        served, left = [], []
        for member, is_let_in in zip(members, self._let_in(operation, map(partition_of, items)), strict=True):
            (served if is_let_in else left).append(member)
        if not served:
            return _json(400, _REFUSAL)

        def batch_of(part):
            return {table: asked | {"Keys": part} if is_read else part}

        body = json.dumps(parameters | {"RequestItems": batch_of(served)}).encode()
        del request.headers["Content-Length"]
        response = super()._billed(replace(request, body=body), traffic)
        unprocessed = {"UnprocessedKeys" if is_read else "UnprocessedItems": batch_of(left) if left else {}}
        return _json(response.status, json.loads(response.body) | unprocessed)

    def _let_in(self, operation, partitions):
        kind = "read" if operation in ("GetItem", "BatchGetItem", "Query") else "write"
        earlier = defaultdict(int)
        for partition in partitions:
            taken = (units for start, units in self.taken.items() if partition.startswith(start))
            used = sum(taken, self._traffic.units.get(partition, Units()))
            has_room = getattr(used, kind) + earlier[partition] < getattr(self.capacity, kind)
            earlier[partition] += 1
            if not has_room:
                self.throttled.append((operation, partition))
            yield has_room


def _json(status, body):
    return Response(status, [("Content-Type", "application/x-amz-json-1.0")], json.dumps(body).encode())
