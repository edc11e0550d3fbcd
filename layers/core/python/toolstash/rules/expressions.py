"""JMESPath, as tools use it in `select`, `fails_when` and `expect`."""

import jmespath

from toolstash.definitions.jsontext import Json, encode


class ExpressionError(ValueError):
    """Its message never quotes the result, which may be hidden."""


def evaluate(expression: str, result: Json) -> Json:
    try:
        value = jmespath.search(expression, result)
        encode(value).encode()
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ExpressionError(f"`{expression}` doesn't fit this result ({type(error).__name__})") from None
    return value


def holds(expression: str, result: Json) -> bool:
    """JMESPath's own truth, in which 0 is true."""
    value = evaluate(expression, result)
    return not (value is None or value is False or value in ("", [], {}))
