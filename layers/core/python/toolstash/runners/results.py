"""Reads other programs' JSON and text into results that can always be written as strict UTF-8 JSON."""

import json
import re

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonError, decode, depth, encode

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Half of a surrogate pair, as left by a program that cut a string, becomes U+FFFD."""
    return _SURROGATE.sub("\ufffd", text)


def parse_result(text: bytes | str) -> Json:
    """Raises JsonError, whose message never quotes the text."""
    try:
        value = decode(text)
        if depth(value) > limits.RESULT_DEPTH:
            raise RecursionError
        written = encode(value)
    except RecursionError:
        raise JsonError(f"it is nested more than {limits.RESULT_DEPTH} levels deep") from None
    except json.JSONDecodeError as error:
        raise JsonError(f"{error.msg.removesuffix(' at')} at character {error.pos}") from None
    except UnicodeDecodeError:
        raise JsonError("it is not UTF-8") from None
    except ValueError:
        raise JsonError("it holds NaN, Infinity or a number that is out of range") from None
    return decode(well_formed(written)) if _SURROGATE.search(written) else value
