"""Which values in a server's entry may be credentials. Some plainly are, and some plainly aren't."""

import re

from toolstash.rules.credential_parts import sensitive_parts
from toolstash.rules.redaction import SHORTEST_SECRET

_NAMES_A_CREDENTIAL = re.compile(
    r"(^|[_-])(pass|passwd|pwd?|passphrase|pin|pat|auth|dsn|webhook(_url)?)$", re.I
)
_HOLDS_A_CREDENTIAL = re.compile(
    r"://[^/\s@:]*:[^\s]+@|https?://[^/\s@]+@|\b(bearer|basic) [\w+/.=~-]{8}|-----BEGIN"
    r"|\b(sk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|ntn)[_-][\w-]{16}",
    re.I,
)
_LONG_MIXED_RUN = re.compile(r"(?<![a-z0-9])(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{20}", re.I)
# A git commit, a package's checksum, or a path on this machine.
_LONG_AND_HARMLESS = re.compile(r"[@#/][0-9a-f]{40}\b|sha256[:=]\w+|(^|=|://)[~.]{0,2}/.*")
# A member of a query, of a connection string, of JSON or of a command line.
_MEMBER = re.compile(r"""(?<![\w-])([\w-]+)["']?\s*[=:]\s*(?=["']?([^\s&;,"'=]+))""")
_IS_A_FILE = re.compile(r"(~|\.{1,2})?/.*\.\w{1,5}")
_IS_A_SWITCH_OR_COUNT = re.compile(r"true|false|none|yes|no|on|off|\d{0,5}|\d{1,3}\.\d{1,3}", re.I)

_NAMES_A_SETTING = re.compile(
    r"(host|port|region|zone|tz|lang|language|locale|user|email|db|database|schema|name|project|profile|_id"
    r"|branch|mode|model|level|format|type|version|env|environment|dir|path|file|url|timeout|limit|size"
    r"|proxy|tools|toolsets)$",
    re.I,
)
_BEGINS_A_PATH_OR_URL = re.compile(r"[~.]{0,2}/|[a-z][\w+.-]*://")
_RUN = re.compile(r"[A-Za-z0-9]+")
# Such as `UTC`, `orders`, `MyDocuments`, `v2` or `5432`.
_READABLE_RUN = re.compile(r"([A-Z]{1,12}|[A-Z]?[a-z]{0,15}([A-Z][a-z]{2,15})*)(\d{1,4}[a-z]?)?|\d{1,10}")
_WORDS = re.compile(r"[A-Za-z][a-z]{0,11}([,_./][A-Za-z][a-z]{0,11})*")


def looks_like_credential(name: str, value: str) -> bool:
    if _HOLDS_A_CREDENTIAL.search(value) or _LONG_MIXED_RUN.search(_LONG_AND_HARMLESS.sub(" ", value)):
        return True
    return any(_is_named_so(*member) for member in [(name, value), *_MEMBER.findall(value)])


def is_plainly_a_setting(name: str, value: str) -> bool:
    """Only such a variable's value is ever copied."""
    if looks_like_credential(name, value) or not all(map(_READABLE_RUN.fullmatch, _RUN.findall(value))):
        return False
    return bool(
        _IS_A_SWITCH_OR_COUNT.fullmatch(value)
        or _BEGINS_A_PATH_OR_URL.match(value)
        or _NAMES_A_SETTING.search(name)
    )


def may_be_ordinary_text(name: str, value: str) -> bool:
    """Whether redacting a doubtful value, such as `customers`, would take ordinary words out of results."""
    is_ordinary = len(value) < SHORTEST_SECRET or _WORDS.fullmatch(value)
    return bool(is_ordinary) and not looks_like_credential(name, value)


def _is_named_so(name: str, value: str) -> bool:
    is_password = bool(value) and re.search("pass|pwd|(^|_)(pw|pin)$", name, re.I)
    if _IS_A_FILE.fullmatch(value) or (_IS_A_SWITCH_OR_COUNT.fullmatch(value) and not is_password):
        return False
    return bool(_NAMES_A_CREDENTIAL.search(name) or sensitive_parts({name: value}))
