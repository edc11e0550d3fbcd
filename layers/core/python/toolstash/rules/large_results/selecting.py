"""JMESPath from a model, which may be of any cost. It is stopped before it takes too much time or memory."""

import time
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from toolstash.definitions import limits
from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json, size_of
from toolstash.rules.context import cut
from toolstash.rules.expressions import ExpressionError, evaluate

# Only these nodes can give more than they are given, so what goes into them is all that needs counting.
_GROWING = ("multi_select_list", "multi_select_dict", "function_expression")
_MOST_BYTES = 4 * limits.RESULT_BYTES
_ADVICE = "Write a key that has other characters than letters as \"a-b\", text as 'open' and a number as `5`"


class _Refused(Exception):
    pass


class _Metered(TreeInterpreter):
    def __init__(self, deadline: float) -> None:
        super().__init__()
        self._deadline = deadline
        self._bytes_left = _MOST_BYTES
        # The nodes that are being visited, each with what its children have given so far.
        self._open: list[tuple[Any, list[Json]]] = []

    def visit(self, node: Any, *given: Any, **options: Any) -> Json:
        if time.monotonic() > self._deadline:
            raise _Refused("takes too long. Select less at a time")
        self._open.append((node, []))
        value = super().visit(node, *given, **options)
        self._open.pop()
        if node["type"] == "literal":
            self._spend(size_of(value))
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
            raise _Refused("would make too large a value. Select less at a time")


def select_from(value: Json, expression: str, deadline: float) -> Json:
    """`deadline` is on the monotonic clock. Raises Invalid."""

    def search(expression: str, value: Json) -> Json:
        try:
            parsed = jmespath.compile(expression).parsed
        except JMESPathError as error:
            raise _Refused(f"is not JMESPath: {str(error).splitlines()[0].rstrip(':')}. {_ADVICE}") from None
        try:
            return _Metered(deadline).visit(parsed, value)
        except JMESPathError as error:
            raise _Refused(f"doesn't fit this result: {cut(str(error), 200)}") from None

    try:
        return evaluate(expression, value, search)
    except _Refused as refused:
        message = str(refused)
    except ExpressionError:
        message = "doesn't fit this result"
    except RecursionError:
        message = "is nested too deeply"
    raise Invalid([Finding(("select",), message)])
