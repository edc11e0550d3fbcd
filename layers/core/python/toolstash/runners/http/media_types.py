"""What a Content-Type says about a body."""

import re

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
BYTES = "application/octet-stream"

_JSON = re.compile(r"(application|text)/(x-)?json|.*\+json|application/x-amz-json-.*")
_TEXT = re.compile(
    r"text/.*|application/(.*\+)?(x-)?(xml|yaml|toml|javascript|ndjson|jsonl|www-form-urlencoded|graphql|jwt)"
)


def bare(content_type: str) -> str:
    """The type alone, without parameters and in lower case."""
    return content_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return bool(_JSON.fullmatch(media_type))


def is_text(media_type: str) -> bool:
    """Text of any kind but JSON."""
    return bool(_TEXT.fullmatch(media_type)) and not is_json(media_type)


def is_markup(media_type: str) -> bool:
    return media_type.endswith(("/xml", "+xml", "/html"))


def may_be_markup(media_type: str) -> bool:
    return is_markup(media_type) or media_type == BYTES
