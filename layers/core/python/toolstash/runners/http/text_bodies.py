"""Fills a `text` body so that a value stays a value in the language that the text is written in."""

import html
import re
from collections.abc import Callable
from typing import TypeAlias
from urllib.parse import quote_plus

from toolstash.definitions.jsontext import Json, as_text, encode
from toolstash.definitions.templates import ABSENT, Expander
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http import media_types

# Given a value and the template's own text before it, the value as it must be written there.
_Escape: TypeAlias = Callable[[Json, str], str]

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CHARSET = re.compile(r"""(?:;\s*charset|^<\?xml[^>]*\sencoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)


def fill(template: str, expander: Expander, content_type: str) -> tuple[bytes, str]:
    """The body and its Content-Type."""
    media_type = media_types.bare(content_type)
    is_xml = media_types.is_markup(media_type) or template.lstrip().startswith("<")
    text = _filled(template, expander, _in_xml if is_xml else _escape_for(media_type))
    named = _CHARSET.search(content_type) or (_CHARSET.match(text) if is_xml else None)
    charset = named[1] if named else "utf-8"
    try:
        body = text.encode(charset, "xmlcharrefreplace" if is_xml else "strict")
    except (LookupError, ValueError):
        raise CallFailed("invalid_argument", f"The text can't be written in the charset {charset}.") from None
    return body, content_type or f"{'application/xml' if is_xml else 'text/plain'}; charset={charset}"


def _filled(template: str, expander: Expander, escape: _Escape) -> str:
    parts = expander.templates.parse(template)
    if len(parts) == 1:
        # One argument is the whole document.
        return expander.text(template)
    pieces, before = [], ""
    for part in parts:
        pieces.append(part if isinstance(part, str) else escape(expander.part(part), before))
        before += part if isinstance(part, str) else ""
    return "".join(pieces)


def _escape_for(media_type: str) -> _Escape:
    if media_types.is_json(media_type) or media_type.endswith(("ndjson", "jsonl")):
        return _in_json
    if media_type == media_types.FORM:
        return lambda value, _: quote_plus(_text(value))
    return lambda value, _: _text(value)


def _in_xml(value: Json, before: str) -> str:
    text = "" if value is None else _text(value)
    if _NOT_IN_XML.search(text):
        raise CallFailed("invalid_argument", "An argument holds a control code, which XML can't carry.")
    # A parser would read a bare carriage return as a line feed.
    escaped = html.escape(text).replace("\r", "&#13;")
    if before.rfind("<![CDATA[") <= before.rfind("]]>"):
        return escaped
    # Nothing can be escaped inside CDATA, so text that might end it goes between two sections.
    return f"]]>{escaped}<![CDATA[" if re.search(r"[\]>\r]|[^\x00-\x7f]", text) else text


def _in_json(value: Json, before: str) -> str:
    is_in_string = re.sub(r"\\.", "", before).count('"') % 2
    return encode(_text(value))[1:-1] if is_in_string else encode(None if value is ABSENT else value)


def _text(value: Json) -> str:
    return "" if value is ABSENT else as_text(value)
