import html
from urllib.parse import quote

import pytest

from toolstash.definitions.jsontext import encode
from toolstash.rules.links import has_expiring_link

FILE = "https://files.example/a.pdf"
EXPIRING = {
    "aws-v4": f"{FILE}?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Expires=60&X-Amz-Signature=ab",
    "aws-v2": f"{FILE}?AWSAccessKeyId=K&Signature=a%2Fb%3D&Expires=1800000000",
    "cloudfront-canned": f"{FILE}?Expires=1800000000&Signature=a~b_&Key-Pair-Id=K",
    "cloudfront-custom": f"{FILE}?Policy=e30_&Signature=a~b_&Key-Pair-Id=K",
    "gcs-v4": f"{FILE}?X-Goog-Algorithm=GOOG4-RSA-SHA256&x-goog-signature=ab",
    "gcs-v2": f"{FILE}?GoogleAccessId=a%40b&Expires=1800000000&Signature=ab",
    "azure": f"{FILE}?sv=2024-11-04&se=2027-01-01T00%3A00%3A00Z&sr=b&sig=ab",
    "azure-policy": f"{FILE}?sv=2024-11-04&si=read&sig=ab",
    "alibaba-v1": f"{FILE}?OSSAccessKeyId=K&Expires=1800000000&Signature=ab",
    "alibaba-v2": f"{FILE}?x-oss-signature-version=OSS2&x-oss-expires=1800000000",
    "alibaba-v4": f"{FILE}?x-oss-signature-version=OSS4-HMAC-SHA256&x-oss-expires=60",
    "tencent": f"{FILE}?q-ak=K&q-sign-time=1800000000;1800000060&q-signature=ab",
    "discord": f"{FILE}?ex=6b49d200&is=6b488080&hm=ab&",
    "supabase": "https://files.example/storage/v1/object/sign/bucket/a.pdf?token=ab",
    "github": f"{FILE}?jwt=eyJhbGciOiJIUzI1NiJ9.e30.ab",
    "sharepoint": "https://a.sharepoint.com/_layouts/15/download.aspx?UniqueId=1&tempauth=v1.ab&ApiVersion=2.0",
    "github-raw": "https://raw.githubusercontent.com/acme/shop/main/a.md?token=AAB4XY",
    "any-jwt": f"{FILE}?page=1&ticket=eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIiwiZXhwIjoxODAwMDAwMDAwfQ.ab",
    "akamai": f"{FILE}?__token__=st=1800000000~exp=1800000060~hmac=ab",
    "akamai-renamed": f"{FILE}?auth=exp=1800000060~acl=/*~hmac=ab",
    "cloud-cdn": f"{FILE}?Expires=1800000000&KeyName=k&Signature=ab",
    "meta": f"{FILE}?oh=ab&oe=6B49D200",
    "googlevideo": f"{FILE}?expire=1800000000&ei=ab",
    "bunny": f"{FILE}?token=ab&expires=1800000000",
    "notion": f"{FILE}?table=block&expirationTimestamp=1800000000000",
    "laravel": f"{FILE}?expires=1800000000&signature=ab",
    "airtable": "https://v5.airtableusercontent.com/v3/u/1/1/1800000000000/ab",
    "dropbox": "https://uc1.dl.dropboxusercontent.com/cd/0/get/ab/file",
}
DISGUISES = {
    "plain": lambda url: url,
    "markdown": lambda url: f"See\n[it]({url}).\n",
    "key": lambda url: {url: 1},
    "html": lambda url: f'<a href="{html.escape(html.escape(url))}">it</a>',
    "numeric-entities": lambda url: url.replace("&", "&#38;").replace("=", "&#x3D;").replace("/", "&#x2F;"),
    "json-in-json": lambda url: encode(encode(url).replace("&", "\\u0026").replace("/", "\\/")),
    "percent-encoded": lambda url: "https://viewer.example/?url=" + quote(url, safe=""),
    "twice-encoded": lambda url: quote(quote(html.escape(url), safe=""), safe=""),
}


@pytest.mark.parametrize("form", EXPIRING)
def test_an_expiring_link_is_found_in_any_disguise(form):
    results = {name: encode({"items": [disguise(EXPIRING[form])]}) for name, disguise in DISGUISES.items()}
    assert [name for name, text in results.items() if not has_expiring_link(text)] == []


@pytest.mark.parametrize(
    "result",
    [
        f"{FILE}?page=2&token=next",
        f"{FILE}?expires=2027-01-01&sort=expires",
        f"{FILE}?signature=required",
        f"{FILE}?cursor=eyJhbGciOiJIUzI1NiJ9.eyJwYWdlIjoyfQ.ab",
        f"{FILE}?cursor=a.eyJwY.b",
        [f"{FILE}?page=2", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIiwiZXhwIjoxODAwMDAwMDAwfQ.ab"],
        "https://raw.githubusercontent.com/acme/shop/main/a.md",
        f"{FILE}?q=a&ie=UTF-8&oe=UTF-8",
        f"{FILE}?index=1&this=2&algorithm=3&ex=4",
        f"{FILE}?design=1&csv=1&sig=ab",
        "https://files.example/storage/v1/object/public/bucket/a.pdf",
        "Is X-Amz-Signature needed? Ask R&D.",
        [f"{FILE}?expires=never", f"{FILE}?token=next"],
        f"{FILE}?expires=never\n{FILE}?token=next",
        {"expires": 1800000000, "signature": "ab", "url": FILE},
    ],
)
def test_an_ordinary_link_is_not_flagged(result):
    assert not has_expiring_link(encode(result))


@pytest.mark.parametrize(
    "piece", ["?", "&a", "\\", "%25", "&amp;", "&#0", "a", "?a=.eyJ", "/storage/v1/object/sign/"]
)
def test_a_link_is_found_after_a_megabyte_that_would_stall_a_backtracking_search(piece):
    assert has_expiring_link(encode([piece * (1_000_000 // len(piece)), EXPIRING["azure"]]))
