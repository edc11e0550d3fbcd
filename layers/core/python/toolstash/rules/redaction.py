"""Taking secrets out of whatever an upstream sends back."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.protocol.mcp_content import is_binary, with_base64

MARKER_OPENING = "[redacted:"
SHORTEST_SECRET = 8
# What may stand between the characters of base64 that was wrapped into lines, however that was escaped.
_LINE_BREAK = r"(?:\s|\\+[nrt]|%0[aAdD]|&#(?:1[03]|x0?[aAdD]);)"
_LINE_BREAKS = re.compile(_LINE_BREAK)
_SIGNS_OF_LINE_BREAKS = ("\n", "\r", "\\n", "\\r", "%0", "&#")
# A whole text, or a whole string of the JSON in it, in either alphabet and perhaps in lines.
_WHOLE_BASE64 = re.compile(
    r'(?<![^"])(?:[\w+/-]|\\[nr/]|[\r\n]){16,}+=*+(?:\\[nr]|[\r\n])*+(?![^"])', re.ASCII
)
# A credential by itself, such as `user:password`, has none of these.
_SIGNS_OF_A_DOCUMENT = re.compile(rb'[\s"<]')


class _Form(NamedTuple):
    """One spelling of a secret."""

    text: str
    is_base64: bool = False
    # Too short to be told from ordinary data, except where it stands by itself.
    is_word: bool = False


class Redactor:
    def __init__(self, secrets: Mapping[str, str], words: Mapping[str, str] | None = None) -> None:
        """Each maps a value to the name of its secret or cache.

        Of `secrets`, those under 8 characters are passed over. Such `words` are found as words.
        """
        names: dict[_Form, str] = {}
        for secret, name in {**secrets, **(words or {})}.items():
            # A secret read from a file ends in a newline that no echo of it has.
            trimmed = secret.strip()
            for spelling in dict.fromkeys([secret, trimmed]):
                if len(spelling) >= SHORTEST_SECRET:
                    names |= dict.fromkeys(_forms(spelling), name)
            if words and secret in words and 0 < len(trimmed) < SHORTEST_SECRET:
                names[_Form(trimmed, is_word=True)] = name
        self._markers = {form: marker(name) for form, name in names.items()}
        # Longest first, or a secret inside another would leave the rest of that one showing.
        self._forms = sorted(names, key=lambda form: len(form.text), reverse=True)

    def text(self, text: str) -> str:
        return self._without(_suspects(self._forms, text), text)

    def value(self, value: Json) -> Json:
        # One look at the whole spares nearly every result a look at each of its members.
        suspects = _suspects(self._forms, encode(value)) if self._forms else []
        return self._each_without(suspects, value) if suspects else value

    def file(self, result: JsonObject) -> JsonObject:
        file = result["file"]
        return {"file": {**self.value({**file, "base64": ""}), "base64": self._base64(file["base64"])}}

    def binary_blocks(self, value: Json) -> Json:
        """Redacts the bytes of the MCP images, sounds and resources in a value, and nothing else of it."""
        if isinstance(value, list):
            return [self.binary_blocks(member) for member in value]
        if is_binary(value):
            return with_base64(value, self._base64)
        if isinstance(value, dict):
            return {name: self.binary_blocks(member) for name, member in value.items()}
        return value

    def _base64(self, text: str) -> str:
        try:
            content = base64.b64decode(text)
        except ValueError:
            return text
        redacted = self._bytes(content)
        return text if redacted == content else base64.b64encode(redacted).decode()

    def _bytes(self, content: bytes) -> bytes:
        for encoding in ("utf-16-le", "utf-16-be") if len(content) % 2 == 0 else ():
            content = self.text(content.decode(encoding, "surrogatepass")).encode(encoding, "surrogatepass")
        return self.text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _each_without(self, forms: list[_Form], value: Json) -> Json:
        if isinstance(value, dict):
            return {self._without(forms, key): self._each_without(forms, each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._each_without(forms, member) for member in value]
        text = as_text(value)
        redacted = self._without(forms, text)
        return value if redacted == text else redacted

    def _without(self, forms: list[_Form], text: str) -> str:
        if any(form.is_base64 for form in forms):
            text = _WHOLE_BASE64.sub(self._encoded_document, text)
        for form in forms:
            if len(form.text) <= len(text) and (pattern := _however_escaped(form)).search(text):
                # A secret may be a part of a marker, as the password `password` is.
                pieces = self._own_markers.split(text)
                pieces[::2] = [pattern.sub(self._markers[form], piece) for piece in pieces[::2]]
                text = "".join(pieces)
        return text

    @cached_property
    def _own_markers(self) -> re.Pattern[str]:
        return re.compile(f"({'|'.join(map(re.escape, set(self._markers.values())))})")

    def _encoded_document(self, found: re.Match[str]) -> str:
        """A document in base64 must stay base64. Its reader would else decode rubbish, and save that."""
        text = _LINE_BREAKS.sub("", found[0]).replace("\\/", "/").rstrip("=")
        alphabet = b"-_" if "-" in text or "_" in text else b"+/"
        try:
            content = base64.b64decode(text + "=" * (-len(text) % 4), alphabet, validate=True)
        except ValueError:
            return found[0]
        redacted = self._bytes(content)
        if redacted == content or not _SIGNS_OF_A_DOCUMENT.search(redacted):
            return found[0]
        return base64.b64encode(redacted, alphabet).decode()


def marker(name: str) -> str:
    return f"{MARKER_OPENING}{name}]"


def marked_name(value: Json, names: Iterable[str]) -> str | None:
    """One of these names whose marker is in the value, in any spelling in which a secret is found."""
    text = encode(value)
    if not _holds(text, MARKER_OPENING):
        return None
    # In base64 the last bits of `]` are not compared, so `api` could pass for `api_key`.
    longest_first = sorted(names, key=len, reverse=True)
    return next((name for name in longest_first if _holds(text, marker(name))), None)


def _holds(text: str, wanted: str) -> bool:
    return any(_however_escaped(form).search(text) for form in _suspects(_forms_of_marker(wanted), text))


@lru_cache(maxsize=256)
def _forms_of_marker(text: str) -> list[_Form]:
    # With a NUL between its characters, it is UTF-16 of either byte order.
    return list({*_forms(text), *(form for form in _forms("\0".join(text)) if form.is_base64)})


def _suspects(forms: list[_Form], text: str) -> list[_Form]:
    """The forms that may be in the text. Looking for their plain parts spares most texts every pattern."""
    unwrapped = _LINE_BREAKS.sub("", text) if any(sign in text for sign in _SIGNS_OF_LINE_BREAKS) else text
    # UTF-16 that was read as a single-byte charset.
    narrowed = text.replace("\\u0000", "").replace("\0", "")
    return [
        form for form in forms if _longest_plain_run(form.text) in (unwrapped if form.is_base64 else narrowed)
    ]


def _forms(secret: str) -> Iterator[_Form]:
    # Servers read headers as Latin-1.
    yield from (_Form(secret), _Form(secret.encode().decode("latin-1")))
    # Inside base64 it may be escaped first, as in an encoded query or JSON document.
    spellings = {secret, quote(secret, safe=""), quote(secret), quote_plus(secret), json.dumps(secret)[1:-1]}
    for data, as_base64 in product(map(str.encode, spellings), (base64.b64encode, base64.urlsafe_b64encode)):
        yield _Form(as_base64(data).decode(), is_base64=True)
        # As in an echoed Basic header, the spelling depends on where the secret starts.
        for offset in range(3):
            encoded = as_base64(bytes(offset) + data).decode()
            yield _Form(encoded[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3], is_base64=True)


@lru_cache(maxsize=8192)
def _longest_plain_run(form: str) -> str:
    """The part that no escaping changes."""
    return max(re.findall("[A-Za-z0-9]+", form), key=len, default="")


@lru_cache(maxsize=256)
def _however_escaped(form: _Form) -> re.Pattern[str]:
    characters = (each if each.isascii() and each.isalnum() else _spellings(each) for each in form.text)
    pattern = (f"{_LINE_BREAK}*" if form.is_base64 else "\0?").join(characters)
    return re.compile(rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])" if form.is_word else pattern)


def _spellings(character: str) -> str:
    """A character as it is, and as URLs, forms, JSON and HTML escape it."""
    utf16 = character.encode("utf-16-be").hex(" ", 2).split()
    in_json = {"".join(f"\\u{unit}" for unit in utf16), json.dumps(character)[1:-1], f"\\{character}"}
    # An error's body often quotes JSON that itself quotes JSON.
    for _ in range(2):
        in_json |= {json.dumps(escape)[1:-1] for escape in in_json}
    escapes = {
        "".join(f"%{byte:02x}" for byte in character.encode()),
        "".join(f"%25{byte:02x}" for byte in character.encode()),
        *in_json,
        html.escape(character),
        f"&#{ord(character)};",
        f"&#{ord(character):03};",
        f"&#x{ord(character):x};",
        {" ": "+", "'": "&apos;"}.get(character, character),
        character,
    }
    return f"(?i:{'|'.join(map(re.escape, sorted(escapes, key=len, reverse=True)))})"
