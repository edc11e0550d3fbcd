"""A source's document, fetched or given, as a plain JSON value."""

import json
import re
from dataclasses import replace
from urllib.parse import urljoin

from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json
from toolstash.definitions.yamlnodes import YamlError
from toolstash.definitions.yamltext import YamlDocument
from toolstash.importers.access import Access
from toolstash.importers.offers import CannotImport
from toolstash.rules.outcome import CallFailed
from toolstash.runners.net.redirects import MAX_REDIRECTS, header_url
from toolstash.runners.net.transport import Reply, Request, exchange, origin_of

_LARGEST_MEBIBYTES = 32
_REDIRECTS = (301, 302, 303, 307, 308)
_NOT_IN_YAML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_ACCEPT = {"Accept": "application/json, application/yaml, */*"}


def fetch_document(url: str, access: Access) -> tuple[bytes, str]:
    """The document, and the URL that it came from in the end. No message quotes a URL or a header."""
    request = Request("GET", url, _ACCEPT | access.headers, None, repeatable=True)
    try:
        for _ in range(MAX_REDIRECTS + 1):
            reply = exchange(request, access.allowed, access.deadline, _LARGEST_MEBIBYTES * limits.MEBIBYTE)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return _body(reply), request.url
            target = urljoin(request.url, header_url(reply.headers["Location"]))
            # The credentials are for the origin that the user named.
            is_same_origin = origin_of(target) == origin_of(request.url)
            request = replace(request, url=target, headers=request.headers if is_same_origin else _ACCEPT)
    except CallFailed as failed:
        cause = "It took too long." if failed.failure.code == "timeout" else failed.failure.message
        raise CannotImport(f"The document couldn't be fetched. {cause}") from None
    except ValueError:
        raise CannotImport("The document's URL redirects to one that is not valid.") from None
    raise CannotImport(f"The document's URL redirects more than {MAX_REDIRECTS} times.")


def _body(reply: Reply) -> bytes:
    if not reply.ok:
        advice = " A private document needs a header with a credential." if reply.status in (401, 403) else ""
        raise CannotImport(f"The document's URL answered with {reply.status}.{advice}")
    if reply.oversized:
        raise CannotImport(f"The document is larger than {_LARGEST_MEBIBYTES} MB.")
    if reply.broken:
        raise CannotImport("The document broke off before its end.")
    return reply.body


def parse_document(content: bytes | str) -> Json:
    """Reads JSON or YAML. A flaw in some text, which the user often can't mend, costs only that text."""
    if isinstance(content, bytes):
        content = content.decode(json.detect_encoding(content), errors="replace")
    text = content.removeprefix("\ufeff")
    if text.lstrip().startswith("<"):
        raise CannotImport(
            "That is a web page or XML. Give the JSON or YAML document itself. "
            "If its URL leads to a login page, it needs a header with a credential."
        )
    try:
        # Python reads NaN, and half of a surrogate pair, which no file or reply could then hold.
        plain = json.dumps(_value(text), ensure_ascii=False).encode(errors="replace")
        return json.loads(plain, parse_constant=str)
    except RecursionError:
        raise CannotImport("The document is nested too deeply.") from None


def _value(text: str) -> Json:
    try:
        return json.loads(text, strict=False)
    except ValueError as not_json:
        try:
            return YamlDocument(_NOT_IN_YAML.sub("\ufffd", text), lenient=True).value
        except YamlError as error:
            if text.lstrip().startswith(("{", "[")):
                raise CannotImport(f"The document is not valid JSON: {not_json}.") from None
            where = f", on line {error.line}:" if error.line else ""
            raise CannotImport(f"The document{where} {error.message}.") from None
