"""An operation's path, as a URL template in which only its own parameters are expressions."""

import re
from collections.abc import Callable
from urllib.parse import parse_qsl, quote

from toolstash.importers.openapi.fields import Field

# Also with a framework's pattern or wildcard, as in {id:[0-9]{3}}, {+name} and {name*}.
_PLACEHOLDER = re.compile(
    r"\{(?P<before>[+*]*)(?P<name>[^{}:]+?)(?P<after>[+*]?)(?::(?:[^{}]|\{[\d,]+\})*)?\}"
)
_QUERY_EXPRESSION = re.compile(r"\{[?&][^{}]*\}")


class PathTemplate:
    def __init__(self, path: str) -> None:
        # A fragment only tells two operations on one path apart.
        self._text = "/" + _QUERY_EXPRESSION.sub("", path).partition("#")[0].strip().removeprefix("/")
        self.names = list(dict.fromkeys(found["name"] for found in _PLACEHOLDER.finditer(self._text)))
        self.fixed_in_query = dict(parse_qsl(self._text.partition("?")[2], keep_blank_values=True))

    def filled(self, argument_for: Callable[[str], tuple[str, Field]]) -> str:
        url, position = "", 0
        for found in _PLACEHOLDER.finditer(self._text):
            argument, field = argument_for(found["name"])
            form = "+{}" if found["before"] or found["after"] else field.style or "{}"
            url += _literal(self._text[position : found.start()])
            if form.startswith(";") and argument != field.name:
                url += f";{quote(field.name, safe='')}={{{argument}}}"
            else:
                url += f"{{{form.format(argument)}}}"
            position = found.end()
        return url + _literal(self._text[position:])


def _literal(text: str) -> str:
    return quote(text, safe="/?:@!$&'()*+,;=%[]")
