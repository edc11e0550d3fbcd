"""JMESPath, as tools use it in `select`, `fails_when` and `expect`."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TypeAlias

import jmespath

from toolstash.definitions.jsontext import Json, encode, with_floats

_Search: TypeAlias = Callable[[str, Json], Json]
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class ExpressionError(ValueError):
    """Its message never quotes the result, which may be hidden."""


class TooCostly(ExpressionError):
    def __init__(self, why: str) -> None:
        super().__init__(f"the expression {why}")
        self.why = why


def evaluate(expression: str, result: Json, search: _Search = jmespath.search) -> Json:
    """JMESPath compares and computes in floats. A long number that it only passes on keeps its digits."""
    # By the identity of its float, which is kept so that no other object can take that identity.
    long_numbers: dict[int, tuple[float, Decimal]] = {}

    def rounded(number: Decimal) -> float:
        stand_in = float(number)
        long_numbers[id(stand_in)] = stand_in, number
        return stand_in

    def restored(value: Json) -> Json:
        if isinstance(value, dict):
            return {name: restored(member) for name, member in value.items()}
        if isinstance(value, list):
            return [restored(member) for member in value]
        return long_numbers[id(value)][1] if id(value) in long_numbers else value

    try:
        value = search(expression, with_floats(result, rounded))
        encode(value).encode()
        return restored(value) if long_numbers else value
    except TooCostly:
        raise
    except RecursionError:
        raise TooCostly("is nested too deeply") from None
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ExpressionError(f"`{expression}` doesn't fit this result ({type(error).__name__})") from None


def path_to(steps: Iterable[str | int | None]) -> str:
    """The expression that follows these keys and indexes. None stands for every element of a list."""
    path = ""
    for step in steps:
        if isinstance(step, str):
            path += f".{step if _PLAIN_KEY.fullmatch(step) else encode(step)}"
        else:
            path += "[]" if step is None else f"[{step}]"
    return path.removeprefix(".") or "@"


def holds(expression: str, result: Json, search: _Search = jmespath.search) -> bool:
    """JMESPath's own truth, in which 0 is true."""
    value = evaluate(expression, result, search)
    return not (value is None or value is False or value in ("", [], {}))
