"""JMESPath that may be of any cost. It is stopped before it takes too much time or memory."""

import math
import time
from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, size_of
from toolstash.rules.expressions import TooCostly

# Only these nodes can give more than they are given, so what goes into them is all that needs counting.
_GROWING = ("multi_select_list", "multi_select_dict", "function_expression")
# These bring text of the expression's own into the value, each time that they are visited.
_WITH_OWN_TEXT = ("literal", "key_val_pair")
_MOST_BYTES = 4 * limits.RESULT_BYTES


class Meter(TreeInterpreter):
    """`deadline` is on the monotonic clock."""

    def __init__(self, deadline: float = math.inf) -> None:
        super().__init__()
        self._deadline = deadline
        self._bytes_left = _MOST_BYTES
        # The nodes that are being visited, each with what its children have given so far.
        self._open: list[tuple[Any, list[Json]]] = []

    def search(self, expression: str, value: Json) -> Json:
        """As `jmespath.search`, but it also raises TooCostly."""
        self._bytes_left, self._open = _MOST_BYTES, []
        return self.visit(jmespath.compile(expression).parsed, value)

    def check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TooCostly("takes too long")

    def visit(self, node: Any, *given: Any, **options: Any) -> Json:
        self.check_time()
        self._open.append((node, []))
        value = super().visit(node, *given, **options)
        self._open.pop()
        if node["type"] in _WITH_OWN_TEXT:
            self._spend(size_of(node["value"]))
        if self._open and self._open[-1][0]["type"] in _GROWING and node["type"] != "expref":
            self._count_input(value)
        return value

    def _count_input(self, value: Json) -> None:
        parent, inputs = self._open[-1]
        inputs.append(value)
        function = parent.get("value")
        if function not in ("length", "keys", "type"):
            self._spend(size_of(value))
        match function, inputs:
            case "join", [str(glue), list(pieces)]:
                self._spend(len(glue) * len(pieces))

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooCostly("would make too large a value")
