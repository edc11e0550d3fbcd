"""JMESPath from a model, which is told what is wrong with it."""

import jmespath
from jmespath.exceptions import JMESPathError

from toolstash.definitions.findings import Finding, Invalid
from toolstash.definitions.jsontext import Json
from toolstash.rules.context import cut
from toolstash.rules.expressions import ExpressionError, TooCostly, evaluate
from toolstash.rules.metering import Meter

_ADVICE = "Write a key that has other characters than letters as \"a-b\", text as 'open' and a number as `5`"


class _Refused(Exception):
    pass


def select_from(value: Json, expression: str, deadline: float) -> Json:
    """`deadline` is on the monotonic clock. Raises Invalid."""

    def search(expression: str, value: Json) -> Json:
        try:
            jmespath.compile(expression)
        except JMESPathError as error:
            raise _Refused(f"is not JMESPath: {str(error).splitlines()[0].rstrip(':')}. {_ADVICE}") from None
        try:
            return Meter(deadline).search(expression, value)
        except JMESPathError as error:
            raise _Refused(f"doesn't fit this result: {cut(str(error), 200)}") from None

    try:
        return evaluate(expression, value, search)
    except _Refused as refused:
        message = str(refused)
    except TooCostly as costly:
        message = f"{costly.why}. Select less at a time"
    except ExpressionError:
        message = "doesn't fit this result"
    raise Invalid([Finding(("select",), message)])
