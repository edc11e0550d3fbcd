import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolstash.rules.credential_parts import sensitive_parts
from toolstash.rules.redaction import Redactor, marked_name

REDACTED = "[redacted:key]"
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


def redactor(secrets):
    return Redactor(dict.fromkeys(secrets, "key"))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_secret_is_redacted_however_it_is_spelled(spelling):
    text = SPELLINGS[spelling](SECRET)

    assert redactor([SECRET]).value([f"({text}) ({text})"]) == [f"({REDACTED}) ({REDACTED})"]


@pytest.mark.parametrize("user", ["u", "us", "use"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_secret_inside_base64_is_redacted_wherever_it_starts(user, encode):
    before, after = redactor([SECRET]).text(encode(f"{user}:{SECRET}!".encode()).decode()).split(REDACTED)

    assert len(before) <= 6
    assert len(after) <= 4


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(min_size=8, max_size=20), st.sampled_from(list(SPELLINGS)))
def test_any_text_can_be_a_secret(secret, spelling):
    text = SPELLINGS[spelling](secret)

    assert text not in redactor([secret]).value([text])[0].replace(REDACTED, "")


def test_eight_characters_are_redacted_and_seven_are_not():
    assert redactor(["1234567", "abcdefgh"]).text("1234567 abcdefgh") == f"1234567 {REDACTED}"


def test_a_secret_saved_with_a_line_end_is_redacted_without_it():
    assert redactor(["made-up-key\r\n"]).text("key: made-up-key.") == f"key: {REDACTED}."


def test_a_secret_that_holds_another_goes_whole():
    assert redactor(["made-up-key", "made-up-key-and-more"]).text("made-up-key-and-more") == REDACTED


def test_each_secret_leaves_its_own_name_and_no_marker_is_redacted_again():
    both = Redactor({"made-up-key": "password", "password": "db"}, words={"redact": "short"})
    once = both.text("made-up-key password redact")

    assert once == both.text(once) == "[redacted:password] [redacted:db] [redacted:short]"


def test_what_only_looks_like_a_marker_hides_no_secret():
    assert redactor(["made-up-key"]).text("[redacted:made-up-key]") == f"[redacted:{REDACTED}]"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_a_document_in_base64_stays_base64(encode):
    document = "# Settings ???>>>\n" * 5 + "TOKEN={}\nPORT=1\n"
    encoded = encode(document.format(SECRET).encode()).decode()
    whole, in_json = redactor([SECRET]).value([encoded, json.dumps({"content": encoded})])

    assert base64.urlsafe_b64decode(whole).decode() == document.format(REDACTED)
    assert json.loads(in_json) == {"content": whole}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("before", ["", "T", "T="])
def test_a_marker_is_found_however_it_is_spelled(spelling, before):
    arguments = {"file": [SPELLINGS[spelling](f"{before}[redacted:api_key]\nPORT=2")]}

    assert marked_name(arguments, ["api", "api_key"]) == "api_key"
    assert marked_name(arguments, ["ap", "key", "api_key_2"]) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_marker_is_found_in_a_file_whose_base64_is_wrapped(encoding):
    for length in range(50, 60):
        file = base64.encodebytes(f"{'x' * length}{REDACTED}\n".encode(encoding)).decode()
        assert marked_name({"base64": file}, ["key"]) == "key"


def test_names_and_numbers_are_redacted_and_the_rest_stays_exact():
    rest = {"z": None, "a": [False, 0, "", 1.5, 2**70]}

    redacted = redactor(["12345678"]).value({"12345678": 12345678, **rest})

    assert json.dumps(redacted) == json.dumps({REDACTED: REDACTED, **rest})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_loses_the_secret_and_no_other_byte(encoding):
    def file(text, name):
        content = b"\xff\xfe\x00\x80" + f"({text})".encode(encoding)
        return {"file": {"media_type": "a/b", "name": name, "base64": base64.b64encode(content).decode()}}

    assert redactor([SECRET]).file(file(SECRET, f"{SECRET}.bin")) == file(REDACTED, f"{REDACTED}.bin")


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
