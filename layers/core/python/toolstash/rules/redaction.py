"""Taking secrets out of whatever an upstream sends back."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from toolstash.definitions.jsontext import Json, JsonObject, as_text, strings

REDACTED = "[redacted]"
SHORTEST_SECRET = 8
_SENSITIVE_NAME = re.compile("token|secret|key", re.IGNORECASE)


def sensitive_parts(credential: Json) -> list[str]:
    """All of a string; of an object, the members with `token`, `secret` or `key` in their names."""
    return [
        text
        for place, text in strings(credential)
        if not isinstance(credential, dict) or any(_SENSITIVE_NAME.search(str(step)) for step in place)
    ]


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # A secret read from a file ends in a newline that no echo of it has.
        trimmed = {form for secret in secrets for form in (secret, secret.strip())}
        forms = {form for secret in trimmed if len(secret) >= SHORTEST_SECRET for form in _forms(secret)}
        # Longest first, or a secret inside another would leave the rest of that one showing.
        self._forms = sorted(forms, key=len, reverse=True)

    def text(self, text: str) -> str:
        for form in self._forms:
            if len(form) <= len(text) and _longest_plain_run(form) in text:
                text = _however_escaped(form).sub(REDACTED, text)
        return text

    def value(self, value: Json) -> Json:
        if not self._forms:
            return value
        if isinstance(value, dict):
            return {self.text(key): self.value(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.value(member) for member in value]
        text = as_text(value)
        redacted = self.text(text) if len(text) >= SHORTEST_SECRET else text
        return value if redacted == text else redacted

    def file(self, result: JsonObject) -> JsonObject:
        file = result["file"]
        content = base64.b64decode(file["base64"]).decode(errors="surrogateescape")
        cleaned = base64.b64encode(self.text(content).encode(errors="surrogateescape")).decode()
        return {"file": {**self.value({**file, "base64": ""}), "base64": cleaned}}


def _forms(secret: str) -> Iterator[str]:
    yield secret
    # Inside base64, as in an echoed Basic header, the spelling depends on where the secret starts.
    data = secret.encode()
    yield base64.b64encode(data).decode()
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data).decode()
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
    escapes = {
        "".join(f"%{byte:02x}" for byte in character.encode()),
        "".join(f"%25{byte:02x}" for byte in character.encode()),
        "".join(f"\\u{unit}" for unit in utf16),
        json.dumps(character)[1:-1],
        f"\\{character}",
        html.escape(character),
        f"&#{ord(character)};",
        f"&#x{ord(character):x};",
        "+" if character == " " else character,
        character,
    }
    return f"(?i:{'|'.join(map(re.escape, sorted(escapes, key=len, reverse=True)))})"
