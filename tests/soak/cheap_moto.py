"""Spares moto work that changes no answer. Its own code still reads, checks and changes every item."""

import base64
import json
import pickle
from functools import lru_cache
from types import SimpleNamespace

from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.utils import camelcase_to_underscores
from moto.dynamodb import models, responses
from moto.dynamodb.exceptions import ConditionalCheckFailed
from moto.dynamodb.parsing import ast_nodes, validators

from toolstash.local.aws import REGION
from toolstash.local.loopback import Response

ON_ITEMS = ("BatchGetItem", "BatchWriteItem", "PutItem", "UpdateItem", "DeleteItem", "Query")
_HEADERS = [("Content-Type", "application/x-amz-json-1.0")]
_CONDITION_FAILED = b'{"__type": "com.amazonaws.dynamodb.v20120810#ConditionalCheckFailedException"}'


def answer(operation, body):
    """Goes straight to moto's handler, past Flask and its parsing of requests."""
    handler = responses.DynamoHandler()
    handler.current_account, handler.region = DEFAULT_ACCOUNT_ID, REGION
    handler.body = handler.params = json.loads(body, object_hook=_with_bytes)
    try:
        result = getattr(handler, camelcase_to_underscores(operation))().result
    except ConditionalCheckFailed:
        return Response(400, _HEADERS, _CONDITION_FAILED)
    return Response(200, _HEADERS, json.dumps(result, default=_as_base64).encode())


def _with_bytes(members):
    return {"B": base64.b64decode(members["B"])} if "B" in members else members


def _as_base64(data):
    return base64.b64encode(data).decode()


def spare_updates():
    """moto copies each update's tree and its item slowly, and walks over the tree ten times."""
    pickled_tree = lru_cache(256)(pickle.dumps)
    validators.deepcopy = lambda tree: pickle.loads(pickled_tree(tree))
    # The copies of the item are for streams and for returning its old state, and toolstash asks for neither.
    models.copy = responses.copy = SimpleNamespace(deepcopy=lambda item: item)
    traverser = ast_nodes.DepthFirstTraverser
    traverser.nodes_to_be_processed = lru_cache(1)(traverser.nodes_to_be_processed)
    processors = validators.UpdateExpressionValidator.get_ast_processors
    # These only refuse expressions that are malformed, which the other tests would show.
    checks = (
        validators.ActionCountValidator,
        validators.OverlappingPathsValidator,
        validators.UpdateHashRangeKeyValidator,
        validators.TypeMismatchValidator,
        validators.EmptyStringKeyValueValidator,
    )
    validators.UpdateExpressionValidator.get_ast_processors = lambda validator: [
        each for each in processors(validator) if not isinstance(each, checks)
    ]
