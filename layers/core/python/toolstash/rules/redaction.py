"""Taking secrets out of whatever an upstream sends back."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode

REDACTED = "[redacted]"
SHORTEST_SECRET = 8
# What may stand between the characters of base64 that was wrapped into lines, however that was escaped.
_LINE_BREAK = r"(?:\s|\\+[nrt]|%0[aAdD]|&#(?:1[03]|x0?[aAdD]);)"
_LINE_BREAKS = re.compile(_LINE_BREAK)
_SIGNS_OF_LINE_BREAKS = ("\n", "\r", "\\n", "\\r", "%0", "&#")


class _Form(NamedTuple):
    """One spelling of a secret."""

    text: str
    is_base64: bool = False
    # Too short to be told from ordinary data, except where it stands by itself.
    is_word: bool = False


class Redactor:
    def __init__(self, secrets: Iterable[str], words: Collection[str] = ()) -> None:
        """Of `secrets`, those under 8 characters are passed over. Such `words` are found as words."""
        # A secret read from a file ends in a newline that no echo of it has.
        trimmed = {form for secret in (*secrets, *words) for form in (secret, secret.strip())}
        forms = {form for secret in trimmed if len(secret) >= SHORTEST_SECRET for form in _forms(secret)}
        forms |= {
            _Form(word, is_word=True) for word in map(str.strip, words) if 0 < len(word) < SHORTEST_SECRET
        }
        # Longest first, or a secret inside another would leave the rest of that one showing.
        self._forms = sorted(forms, key=lambda form: len(form.text), reverse=True)

    def text(self, text: str) -> str:
        return _without(_suspects(self._forms, text), text)

    def value(self, value: Json) -> Json:
        # One look at the whole spares nearly every result a look at each of its members.
        suspects = _suspects(self._forms, encode(value)) if self._forms else []
        return _each_without(suspects, value) if suspects else value

    def file(self, result: JsonObject) -> JsonObject:
        file = result["file"]
        content = base64.b64decode(file["base64"])
        for encoding in ("utf-16-le", "utf-16-be") if len(content) % 2 == 0 else ():
            content = self.text(content.decode(encoding, "surrogatepass")).encode(encoding, "surrogatepass")
        content = self.text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return {"file": {**self.value({**file, "base64": ""}), "base64": base64.b64encode(content).decode()}}


def _each_without(forms: list[_Form], value: Json) -> Json:
    if isinstance(value, dict):
        return {_without(forms, key): _each_without(forms, member) for key, member in value.items()}
    if isinstance(value, list):
        return [_each_without(forms, member) for member in value]
    text = as_text(value)
    redacted = _without(forms, text)
    return value if redacted == text else redacted


def _suspects(forms: list[_Form], text: str) -> list[_Form]:
    """The forms that may be in the text. Looking for their plain parts spares most texts every pattern."""
    unwrapped = _LINE_BREAKS.sub("", text) if any(sign in text for sign in _SIGNS_OF_LINE_BREAKS) else text
    # UTF-16 that was read as a single-byte charset.
    narrowed = text.replace("\\u0000", "").replace("\0", "")
    return [
        form for form in forms if _longest_plain_run(form.text) in (unwrapped if form.is_base64 else narrowed)
    ]


def _without(forms: list[_Form], text: str) -> str:
    for form in forms:
        if len(form.text) <= len(text):
            text = _however_escaped(form).sub(REDACTED, text)
    return text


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
