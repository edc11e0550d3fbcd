"""Fills a URL template so that every argument and reference stays a value."""

import re
from collections.abc import Sequence
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urlencode

import uritemplate

from toolstash.definitions.jsontext import Json, JsonObject, as_text
from toolstash.definitions.templates import Expander, Expression, Part, Reference
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http.fields import Fields, query_fields, refuse_taken, split_spread

_HAS_HOST = re.compile(r"https?://[^/?#]", re.IGNORECASE)
_PAST_HOST = re.compile(r"https?://[^/?#]+[/?#]", re.IGNORECASE)
_LABEL = re.compile(r"[A-Za-z0-9_-]{1,63}")
_HOST_AND_PORT = re.compile(r"[A-Za-z0-9_.-]+(:\d+)?")
# What `{+name}` leaves as it is. Some servers read `..;` as `..`, so a semicolon is always encoded.
_KEPT_IN_QUERY = "/:@!$'()*,"
_KEPT_IN_PATH = _KEPT_IN_QUERY + "&+="


def build_url(template: str, expander: Expander, extra: JsonObject, query: JsonObject | None = None) -> str:
    """`query` is the tool's own fields, as templates. `extra` is arguments to add, under other names."""
    builder = _Builder(expander, query_fields(extra))
    parts = expander.templates.parse_url(template)
    for index, part in enumerate(parts):
        if isinstance(part, Reference):
            builder.add_reference(part, following=parts[index + 1 :])
        elif isinstance(part, Expression):
            builder.add_expression(part)
        else:
            builder.add(str(part))
    return builder.finish(query or {})


def query_of(url: str) -> Fields:
    return parse_qsl(url.partition("#")[0].partition("?")[2], keep_blank_values=True)


def with_query(url: str, fields: Fields) -> str:
    """The URL with these fields at its end, in place of any of the same names. The rest stays as written."""
    address, _, query = url.partition("#")[0].partition("?")
    names = {name for name, _ in fields}
    kept = (each for each in query.split("&") if unquote_plus(each.partition("=")[0]) not in names)
    query = "&".join(filter(None, (*kept, urlencode(fields, quote_via=quote))))
    return f"{address}?{query}" if query else address


class _Builder:
    def __init__(self, expander: Expander, extra: Fields) -> None:
        self._expander = expander
        self._extra = extra
        self._url = ""
        self._after_base = False
        # Fields that `{?name}` holds a place for, whether or not it was given.
        self._named_fields: list[str] = []

    def add(self, text: str) -> None:
        if self._after_base and text.startswith("/"):
            self._url = self._url.removesuffix("/")
        # Which of `?` and `&` is right depends on what the earlier parts turned out to be.
        if text.startswith("?") and "?" in self._url:
            text = "&" + text[1:]
        elif text.startswith("&") and self._named_fields and "?" not in self._url:
            text = "?" + text[1:]
        self._url += text
        self._after_base = False

    def add_reference(self, reference: Reference, following: Sequence[Part]) -> None:
        text = as_text(self._expander.references[reference])
        shown = f"${{{reference.kind}:{reference.name}{reference.pointer}}}"
        if not self._url:
            if not _HAS_HOST.match(text.strip()):
                raise CallFailed(
                    "invalid_url", f"{shown} must be a URL that starts with http:// or https://."
                )
            self._url, self._after_base = text.strip(), True
        elif not _PAST_HOST.match(self._url):
            is_whole_host = self._url.endswith("://") and _ends_host(following)
            if not (_HOST_AND_PORT if is_whole_host else _LABEL).fullmatch(text):
                wanted = "a host name" if is_whole_host else "one label of a host name"
                raise CallFailed("invalid_url", f"{shown} must be {wanted}.")
            self.add(text)
        elif not text and "?" not in self._url and self._url.endswith("/"):
            raise CallFailed("invalid_url", f"{shown} is empty, and the URL's path needs it.")
        else:
            self.add(quote(text, safe=""))

    def add_expression(self, expression: Expression) -> None:
        operator = expression.text[:1] if expression.text[:1] in "+#./;?&" else ""
        given = {name: self._expander.arguments.get(name) for name in expression.names}
        if operator in ("?", "&"):
            given = self._hold_places(expression, given)
        text = self._expanded(expression, operator, {name: _texts(value) for name, value in given.items()})
        names = ", ".join(expression.names)
        stays_off_host = _HAS_HOST.match(self._url) and text[:1] in ("", "/", "?", "#")
        if not (_PAST_HOST.match(self._url) or stays_off_host):
            raise _invalid(f"The argument {names} can't be part of the URL's host.")
        if "?" not in self._url and self._leaves_a_gap(operator, text):
            raise _invalid(f"The argument {names} is part of the URL's path, so it can't be empty or absent.")
        self.add(text)

    def finish(self, own_fields: JsonObject) -> str:
        address = self._url.partition("#")[0].partition("?")[0]
        if any(unquote(segment) in (".", "..") for segment in address.split("/")[3:]):
            raise _invalid('"." and ".." can\'t be segments of the URL\'s path.')
        own, spread, taken = split_spread(self._expander.value(own_fields), own_fields)
        extra = self._extra + query_fields(spread)
        refuse_taken(dict(extra), [*self._named_fields, *taken, *dict(query_of(self._url))])
        return with_query(self._url, query_fields(own) + extra)

    def _hold_places(self, expression: Expression, given: JsonObject) -> JsonObject:
        """In `{?filters*}` the caller names the fields, so they are checked as extra arguments are."""
        self._named_fields += given
        specs = expression.text[1:].split(",")
        spread = [name for name, value in given.items() if isinstance(value, dict) and f"{name}*" in specs]
        for name in spread:
            self._extra += query_fields(given[name])
        return {name: value for name, value in given.items() if name not in spread}

    def _expanded(self, expression: Expression, operator: str, values: JsonObject) -> str:
        if operator == "#":
            return ""  # A fragment is never sent.
        if operator in ("?", "&"):
            return uritemplate.expand(f"{{?{expression.text[1:]}}}", values)
        text = uritemplate.expand(f"{{{expression.text.removeprefix('+')}}}", values)
        if operator == "+":
            for mark in _KEPT_IN_QUERY if "?" in self._url else _KEPT_IN_PATH:
                text = text.replace(f"%{ord(mark):02X}", mark)
        return text

    def _leaves_a_gap(self, operator: str, text: str) -> bool:
        """Whether `/orders/{id}` would become `/orders/`, which is another resource."""
        if operator == "/":
            return "" in text.split("/")[1:]
        return operator in ("", "+") and not (text.strip("/") if self._url.endswith("/") else text)


def _ends_host(following: Sequence[Part]) -> bool:
    if not following or isinstance(following[0], Expression):
        return True
    return isinstance(following[0], str) and following[0].startswith(("/", "?", ":"))


def _texts(value: Json) -> Json:
    """RFC 6570 knows only text, and flat lists and maps of text."""
    if isinstance(value, list):
        return [as_text(member) for member in value if member is not None]
    if isinstance(value, dict):
        return {key: as_text(member) for key, member in value.items() if member is not None}
    return None if value is None else as_text(value)


def _invalid(message: str) -> CallFailed:
    return CallFailed("invalid_argument", message)
