"""A request's body: JSON, a form, multipart, text or bytes."""

import base64
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from urllib3 import encode_multipart_formdata
from urllib3.fields import RequestField

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.definitions.kinds.http import Http
from toolstash.definitions.templates import ABSENT, Expander
from toolstash.rules.outcome import CallFailed
from toolstash.runners.http import media_types, text_bodies
from toolstash.runners.http.fields import form_fields, with_spread
from toolstash.runners.http.headers import header_value

_FILE_MEMBERS = {"name", "media_type", "base64", "text"}


class Payload(NamedTuple):
    body: bytes
    content_type: str


def payload_of(http: Http, expander: Expander, content_type: str) -> Payload | None:
    """The body that the tool defines, under the Content-Type that its headers give, if they give one."""
    (field,) = http.bodies_given
    template, media_type = getattr(http, field), media_types.bare(content_type)
    is_labelled_text = media_type and not media_types.is_json(media_type)
    if field == "text" or (field == "body" and isinstance(template, str) and is_labelled_text):
        return Payload(*text_bodies.fill(template, expander, content_type))
    value = expander.value(template)
    if field == "body":
        return None if value is ABSENT else payload_of_value(value, content_type)
    if value is ABSENT or value is None:
        return None
    if field == "binary":
        return Payload(_bytes_of(value, "`binary`"), content_type or media_types.BYTES)
    if not isinstance(value, dict):
        raise CallFailed("invalid_argument", f"The argument that gives `{field}` must be an object.")
    value = with_spread(value, template if isinstance(template, dict) else ())
    if field == "form" and not media_type.startswith("multipart/"):
        return Payload(urlencode(form_fields(value)).encode(), content_type or media_types.FORM)
    return _multipart(_without_absent_files(value, template), content_type)


def payload_of_value(value: Json, content_type: str) -> Payload:
    if isinstance(value, dict) and media_types.bare(content_type).startswith("multipart/"):
        return _multipart(value, content_type)
    return Payload(encode(value).encode(), content_type or media_types.JSON)


def _multipart(members: JsonObject, content_type: str) -> Payload:
    parts = [part for name, member in members.items() for part in _parts(name, member)]
    body, with_boundary = encode_multipart_formdata(parts)
    if not media_types.bare(content_type).startswith("multipart/"):
        return Payload(body, with_boundary)
    kept = [each for each in content_type.split(";") if not each.strip().lower().startswith("boundary=")]
    return Payload(body, ";".join([*kept, with_boundary.partition(";")[2]]))


def _parts(name: str, member: Json) -> Iterator[RequestField]:
    for value in member if isinstance(member, list) else [member]:
        if file := _as_file(value):
            yield _file_part(name, file)
        elif value is not None:
            part = RequestField(name, as_text(value).encode())
            part.make_multipart(content_type=media_types.JSON if isinstance(value, dict | list) else None)
            yield part


def _as_file(value: Json) -> JsonObject | None:
    """A file as a tool spells it out, or as another tool's result holds it."""
    if isinstance(value, dict) and value.keys() == {"file"} and isinstance(value["file"], dict):
        value = {name: member for name, member in value["file"].items() if name != "headers"}
    if not (isinstance(value, dict) and value.keys() <= _FILE_MEMBERS):
        return None
    return value if "base64" in value or value.keys() >= {"name", "text"} else None


def _without_absent_files(members: JsonObject, template: Json) -> JsonObject:
    """What the template makes a file is one, even without a name, or else is left out with its content."""
    files = [name for name in members if isinstance(template, dict) and _as_file(template.get(name))]
    kept = dict(members)
    for name in files:
        file = members[name].get("file", members[name])
        has_content = file.get("base64") is not None or file.get("text") is not None
        kept[name] = {"name": None, **file} if has_content else None
    return kept


def _file_part(field: str, file: JsonObject) -> RequestField:
    is_text = file.get("base64") is None
    data = (
        as_text(file.get("text", "")).encode() if is_text else _bytes_of(file["base64"], f"The file {field}")
    )
    media_type = file.get("media_type") or ("text/plain; charset=utf-8" if is_text else media_types.BYTES)
    # Without a file name, servers take the part for an ordinary field.
    part = RequestField(field, data, as_text(file.get("name") or field))
    part.make_multipart(content_type=header_value("Content-Type", as_text(media_type)))
    return part


def _bytes_of(value: Json, what: str) -> bytes:
    """Reads base64 as people write it: in either alphabet, in lines, and with or without padding."""
    if file := _as_file(value):
        value = file.get("base64")
    try:
        text = "".join(value.split()).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except (AttributeError, ValueError):
        raise CallFailed("invalid_argument", f"{what} must be given as base64.") from None
