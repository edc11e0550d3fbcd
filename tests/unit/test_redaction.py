import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolstash.rules.credential_parts import sensitive_parts
from toolstash.rules.redaction import REDACTED, Redactor

SECRET = "a/b+c \"d\" <é> 'f' \\ 😀?>~secret"
SPELLINGS = {
    "as it is": str,
    "URL": lambda text: quote(text, safe=""),
    "URL, slashes kept": quote,
    "URL, twice": lambda text: quote(quote(text)),
    "form": quote_plus,
    "JSON": lambda text: json.dumps(text)[1:-1],
    "JSON, slashes escaped": lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    "JSON in JSON": lambda text: json.dumps(json.dumps(text)[1:-1].replace("/", "\\/"))[1:-1],
    "HTML": html.escape,
    "HTML, as PHP writes it": lambda text: html.escape(text).replace("&#x27;", "&#039;"),
    "XML": lambda text: html.escape(text).replace("&#x27;", "&apos;"),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64url": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    "a header read as Latin-1": lambda text: text.encode().decode("latin-1"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_secret_is_redacted_however_it_is_spelled(spelling):
    text = SPELLINGS[spelling](SECRET)

    assert Redactor([SECRET]).value([f"({text}) ({text})"]) == [f"({REDACTED}) ({REDACTED})"]


@pytest.mark.parametrize("user", ["u", "us", "use"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_secret_inside_base64_is_redacted_wherever_it_starts(user, encode):
    before, after = Redactor([SECRET]).text(encode(f"{user}:{SECRET}!".encode()).decode()).split(REDACTED)

    assert len(before) <= 6
    assert len(after) <= 4


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(min_size=8, max_size=20), st.sampled_from(list(SPELLINGS)))
def test_any_text_can_be_a_secret(secret, spelling):
    text = SPELLINGS[spelling](secret)

    assert text not in Redactor([secret]).value([text])[0].replace("[redacted]", "")


def test_eight_characters_are_redacted_and_seven_are_not():
    assert Redactor(["1234567", "abcdefgh"]).text("1234567 abcdefgh") == f"1234567 {REDACTED}"


def test_a_secret_saved_with_a_line_end_is_redacted_without_it():
    assert Redactor(["made-up-key\r\n"]).text("key: made-up-key.") == f"key: {REDACTED}."


def test_a_secret_that_holds_another_goes_whole():
    assert Redactor(["made-up-key", "made-up-key-and-more"]).text("made-up-key-and-more") == REDACTED


def test_names_and_numbers_are_redacted_and_the_rest_stays_exact():
    rest = {"z": None, "a": [False, 0, "", 1.5, 2**70]}

    redacted = Redactor(["12345678"]).value({"12345678": 12345678, **rest})

    assert json.dumps(redacted) == json.dumps({REDACTED: REDACTED, **rest})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_loses_the_secret_and_no_other_byte(encoding):
    def file(text, name):
        content = b"\xff\xfe\x00\x80" + f"({text})".encode(encoding)
        return {"file": {"media_type": "a/b", "name": name, "base64": base64.b64encode(content).decode()}}

    assert Redactor([SECRET]).file(file(SECRET, f"{SECRET}.bin")) == file(REDACTED, f"{REDACTED}.bin")


@pytest.mark.parametrize(
    ("credential", "parts"),
    [
        ("whole", ["whole"]),
        (["one", "two"], ["one", "two"]),
        (123456789, ["123456789"]),
        ({"accessToken": "a", "SECRET": "b", "api_key": "c", "instance_url": "d"}, ["a", "b", "c"]),
        ({"data": {"token": "a", "user": "b"}, "keys": [{"value": "c"}]}, ["a", "c"]),
        ({"session_key": 123456789, "refresh_token_expires_in": 15897600, "token": None}, ["123456789"]),
        ({"token": "a", "token_expires_at": "2030-01-01T00:00:00Z"}, ["a"]),
    ],
)
def test_the_sensitive_parts_of_a_credential(credential, parts):
    assert sensitive_parts(credential) == parts
