"""Taking secrets out of whatever an upstream sends back."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode

REDACTED = "[redacted]"
SHORTEST_SECRET = 8
_SENSITIVE_NAME = re.compile("token|secret|key", re.IGNORECASE)
# Such as `refresh_token_expires_in`, whose value any result may hold for reasons of its own.
_EXPIRY_NAME = re.compile("expir", re.IGNORECASE)


def sensitive_parts(credential: Json) -> list[str]:
    """All of a string; of an object, the members with `token`, `secret` or `key` in their names."""
    return list(_parts(credential, is_sensitive=not isinstance(credential, dict)))


def _parts(value: Json, is_sensitive: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            if isinstance(member, dict | list) or not _EXPIRY_NAME.search(name):
                yield from _parts(member, is_sensitive or bool(_SENSITIVE_NAME.search(name)))
    elif isinstance(value, list):
        for member in value:
            yield from _parts(member, is_sensitive)
    elif is_sensitive and value is not None:
        yield as_text(value)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # A secret read from a file ends in a newline that no echo of it has.
        trimmed = {form for secret in secrets for form in (secret, secret.strip())}
        forms = {form for secret in trimmed if len(secret) >= SHORTEST_SECRET for form in _forms(secret)}
        # Longest first, or a secret inside another would leave the rest of that one showing.
        self._forms = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        return _without(self._forms, text)

    def value(self, value: Json) -> Json:
        # One look at the whole spares nearly every result a look at each of its members.
        whole = encode(value) if self._forms else ""
        suspects = [form for form in self._forms if _longest_plain_run(form) in whole]
        return _each_without(suspects, value) if suspects else value

    def file(self, result: JsonObject) -> JsonObject:
        file = result["file"]
        content = base64.b64decode(file["base64"])
        for encoding in ("utf-16-le", "utf-16-be") if len(content) % 2 == 0 else ():
            content = self.text(content.decode(encoding, "surrogatepass")).encode(encoding, "surrogatepass")
        content = self.text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return {"file": {**self.value({**file, "base64": ""}), "base64": base64.b64encode(content).decode()}}


def _each_without(forms: list[str], value: Json) -> Json:
    if isinstance(value, dict):
        return {_without(forms, key): _each_without(forms, member) for key, member in value.items()}
    if isinstance(value, list):
        return [_each_without(forms, member) for member in value]
    text = as_text(value)
    redacted = _without(forms, text)
    return value if redacted == text else redacted


def _without(forms: list[str], text: str) -> str:
    for form in forms:
        if len(form) <= len(text) and _longest_plain_run(form) in text:
            text = _however_escaped(form).sub(REDACTED, text)
    return text


def _forms(secret: str) -> Iterator[str]:
    data = secret.encode()
    # Servers read headers as Latin-1.
    yield from (secret, data.decode("latin-1"))
    # Inside base64, as in an echoed Basic header, the spelling depends on where the secret starts.
    for as_base64 in (base64.b64encode, base64.urlsafe_b64encode):
        yield as_base64(data).decode()
        for offset in range(3):
            encoded = as_base64(bytes(offset) + data).decode()
            yield encoded[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3]


@lru_cache(maxsize=1024)
def _longest_plain_run(form: str) -> str:
    """The part that no escaping changes: looking for it spares most texts the pattern."""
    return max(re.findall("[A-Za-z0-9]+", form), key=len, default="")


@lru_cache(maxsize=256)
def _however_escaped(form: str) -> re.Pattern[str]:
    return re.compile(re.sub("[^A-Za-z0-9]", lambda match: _spellings(match[0]), form))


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
