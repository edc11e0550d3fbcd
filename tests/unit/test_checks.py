import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolstash.definitions.checks import check, warnings
from toolstash.definitions.findings import Invalid

ID = "0b0e7a52-3c1d-4f6a-9d2e-5a7c8b9d0e1f"
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
GOOD = {
    "agent": "support",
    "environments": {"production": {"shop": "https://shop.example"}, "staging": {"shop": "http://[::1]:81"}},
    "secrets": {"key": {}, "own": {"per": "person"}},
    "caches": {
        "orders": {"description": "Orders", "id": ID},
        "jwt": {"description": "A JWT", "ttl": 600},
        "token": {"description": "A token", "credential": True},
        "spare": {"description": "Not in use"},
    },
    "jwts": {"shop": {"cache": "jwt", "algorithm": "RS256", "key": "key", "claims": {"iss": "support"}}},
    "tools": {
        "get": {
            "parameters": ORDER,
            "http": {
                "url": "${var:shop}/orders/{order_id}",
                "headers": {"Authorization": "Bearer ${cache:jwt}"},
            },
            "reuse": {"cache": "orders"},
            "reads": ["order:{order_id}"],
            "select": "sort_by(items, &price)[0:2]",
            "tests": [{"name": "one", "arguments": {"order_id": "1"}, "expect": "state == 'open'"}],
        },
        "cancel": {
            "parameters": ORDER,
            "http": {"method": "post", "url": "${var:shop}/x"},
            "writes": ["order:{order_id}"],
        },
        "login": {"http": {"method": "POST", "url": "${var:shop}/token"}, "reuse": {"cache": "token"}},
        "late": {"code": {"source": "return 1", "tools": ["get"]}, "reuse": {"ttl": 5}},
        "ask": {"ai": {"instruction": "Answer.", "model": {"provider": "openai", "id": "small"}}},
        "fn": {"lambda": {"function": "fn"}, "read_only": True},
    },
}
GONE = object()


def edited(edits):
    """The good definition, with a new value at each dotted place."""
    document = copy.deepcopy(GOOD)
    for place, value in edits.items():
        *outer, last = place.split(".")
        holder = document
        for step in outer:
            holder[step] = copy.copy(holder.get(step, {}))
            holder = holder[step]
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value
    return document


def findings_of(document, **options):
    with pytest.raises(Invalid) as raised:
        check(document, **options)
    return [str(finding) for finding in raised.value.findings]


def chain(length):
    tools = {f"t{n}": {"code": {"source": "", "tools": [f"t{n + 1}"]}} for n in range(length)}
    return {"tools": {**tools, f"t{length}": {"code": {"source": ""}}}}


URL, HEADERS, BODY = "tools.cancel.http.url", "tools.cancel.http.headers", "tools.cancel.http.body"
X = "tools.cancel.parameters.properties.x"
SHARED = {"tools.get.reuse.share": "account"}

# A value, its place, and a part of the one message that it must get there.
BAD_VALUES = [
    ("tools.get.reuse.compare", 'a == "b"', "write 'b'"),
    ("tools.login.reuse.mode", "shadow", "fills a credential"),
    ("tools.login.reuse.verify", 0.1, "fills a credential"),
    ("tools.login.reuse.stale_if_error", 60, "fills a credential"),
    ("tols", {}, 'did you mean "tools"?'),
    ("tools.get.reuse.TTL", 5, 'did you mean "ttl"?'),
    ("tools.fn.lambda_", {}, 'did you mean "lambda"?'),
    ("tools.get.reuse.zzz", 5, "choose from ttl, cache, share"),
    ("agent", GONE, "is required"),
    ("agent", "support\n", "not a valid name"),
    ("tools.get\n", GOOD["tools"]["fn"], "not a valid name"),
    ("secrets.my key", {}, "not a valid name"),
    ("environments", {}, "can't be empty"),
    ("environments.staging.shop", ["a"], "must be a string, a number, true or false (got an array)"),
    (f"{HEADERS}.X-Id", {"order_id": None}, "put it in quotes"),
    ("tools.get", None, "must be an object (got nothing)"),
    ("tools.get.approval", "no", 'must be true or false (got "no")'),
    ("tools.late.reuse.ttl", 0, "leave `reuse` out"),
    ("tools.late.reuse.ttl", 604_801, "must be at most 604,800"),
    ("tools.late.reuse.ttl", True, "must be a whole number"),
    ("tools.get.timeout", 841, "must be at most 840"),
    ("tools.get.cost", 10**400, "must be a number"),
    ("tools.get.cost", float("nan"), "not a JSON number"),
    ("tools.get.description", "\ud800", "surrogate"),
    ("tools.get.reuse.share", "acount", 'did you mean "account"?'),
    ("tools.get.http.method", 5, "must be GET, HEAD"),
    ("caches.spare.description", " ", "can't be empty"),
    ("caches.spare.id", ID + "\n", "must be a UUID"),
    ("caches.spare.id", ID, "already the ID of the cache orders"),
    ("tools.new", {}, "needs one of"),
    ("tools.get.code", {"source": ""}, "can't stand beside `http`"),
    ("tools.get.reuse.ttl", 5, "can't stand beside `cache`"),
    ("tools.get.writes", [], "makes the tool a write, but only a tool that changes nothing can reuse"),
    ("tools.get.read_only", False, "says that the tool changes something, but only"),
    ("tools.cancel.read_only", True, "says that the tool changes nothing, but it declares `writes`"),
    ("tools.get.reuse.cache", "order", 'did you mean "orders"?'),
    ("tools.get_call_result", GOOD["tools"]["fn"], "built-in"),
    ("tools.cancel.parameters.properties._refresh", {}, "is reserved"),
    ("tools.get.select", "items[", "not valid JMESPath at its end"),
    ("tools.get.select", "", "not valid JMESPath"),
    ("tools.get.select", "(" * 5000, "not valid JMESPath"),
    ("tools.get.fails_when", "count > 0", "backticks"),
    ("tools.get.fails_when", "a[?lenght(b)]", 'did you mean "length"?'),
    ("tools.get.fails_when", "contains(a)", "takes 2"),
    ("tools.get.saves", {"key": "/a"}, "credential: true"),
    ("tools.login.saves.kee", "/a", "there is no secret"),
    ("tools.login.saves.key", "refresh_token", "not a JSON Pointer"),
    ("tools.login.approval", True, "fills a credential"),
    ("tools.cancel.parameters.type", "array", 'must be "object"'),
    ("tools.cancel.parameters.properties", 5, "must be an object"),
    (f"{X}.type", "strng", 'did you mean "string"?'),
    (f"{X}.required", True, "list of names"),
    (f"{X}.pattern", "(", "regular expression"),
    (f"{X}.$ref", "other.json", "only point inside"),
    (f"{X}.$ref", "#/$defs/none", "points at nothing"),
    ("tools.cancel.parameters.$schema", "urn:other", "not a known draft"),
    ("tools.cancel.parameters.properties.order_id.default", None, "must be a string (got null)"),
    (URL, "shop.example/a", "must start with https://"),
    (URL, "ftp://shop.example/a", "must start with https://"),
    (URL, "{+order_id}/a", "can't choose the scheme or host"),
    (URL, "https://{order_id}.example/", "can't choose the scheme or host"),
    (URL, "https://shop.example:{order_id}/", "can't choose the scheme or host"),
    (URL, "https://shop{.order_id}/", "can't choose the scheme or host"),
    (URL, "${var:shop}{+order_id}", "can't choose the scheme or host"),
    (URL, "${secret:key}{order_id}", "can't choose the scheme or host"),
    (URL, "https://me:word@shop.example/", "use `basic`"),
    (URL, "https:///a", "no valid host"),
    (URL, "https://shop.example:port/", "no valid host"),
    (URL, "https://shop.example/a\n", "line break"),
    (URL, "https://shop.example/{orderid}", 'did you mean "order_id"?'),
    (URL, "https://shop.example/{?order_id,size}", "{size} is not a parameter"),
    (URL, "https://shop.example/{ order_id }", "not a URL expression"),
    (URL, "https://shop.example/{order_id", "no closing }"),
    (URL, "https://shop.example/${shop}", "did you mean ${var:shop}?"),
    (f"{HEADERS}.X-Id", "{order_di}", 'did you mean "order_id"?'),
    (f"{HEADERS}.X-Id", "{secret:key}", "did you mean ${secret:key}?"),
    (f"{HEADERS}.X-Id", "a\r\nb: c", "line break"),
    (f"{HEADERS}.X Id", "1", "not a valid header name"),
    (f"{HEADERS}.X-Id\n", "1", "not a valid header name"),
    (f"{HEADERS}.host", "1", "set by the gateway"),
    (f"{HEADERS}.Content-Length", 1, "set by the gateway"),
    (f"{HEADERS}.Transfer-Encoding", "chunked", "set by the gateway"),
    (f"{HEADERS}.authorization", "Bearer ${cache:orders/token}", "needs `credential: true`"),
    (f"{HEADERS}.Authorization", f"{ID}/token", "needs `credential: true`"),
    ("tools.get.http.headers.AUTHORIZATION", "x", "given twice"),
    (BODY, "${var:shp}", 'did you mean "shop"?'),
    (BODY, "${secret:nothing}", "declare it under `secrets`"),
    (BODY, "${cache:nothing}", "declare it under `caches`"),
    (BODY, f"${{cache:{ID.replace('0', '1')}}}", "there is no cache"),
    (BODY, "${cache:spare}", "nothing fills the cache spare"),
    (BODY, "${cache:orders/a~b}", "not a JSON Pointer"),
    (BODY, "${secret:key/a}", "only a cache"),
    (BODY, "${secrets:key}", 'did you mean "secret"?'),
    (BODY, "${secret:key", "no closing }"),
    (BODY, "${scope:user}", "choose from environment, account, person"),
    (BODY, "${call:time}", "only ${call:id}"),
    ("tools.fn.lambda.function", "${secret:key}", "can't hold a secret"),
    ("tools.ask.ai.model.id", "${cache:token}", "can't hold a secret"),
    ("tools.ask.ai.model.base_url", "models.example", "must start with https://"),
    ("tools.ask.ai.model.api_key", "${cache:orders}", "needs `credential: true`"),
    ("jwts.shop.key", "kez0", "there is no secret"),
    ("jwts.shop.key_type", "hex", "must be pem or der for RS256"),
    ("jwts.shop.claims.exp", 1, "added to each token"),
    ("jwts.shop.claims.iat", 1, "added to each token"),
    ("jwts.shop.claims.jti", 1, "added to each token"),
    ("jwts.shop.claims.call", "${call:id}", "outlives a call"),
    ("jwts.shop.headers.alg", "none", "comes from `algorithm`"),
    ("jwts.shop.backdate", 480, "at most 479"),
    ("caches.jwt.ttl", 1, "at least 2"),
]

# Edits, and the start of the one finding that they must get.
BAD_EDITS = [
    (
        {"tools.get.reuse.mode": "shadow", "tools.get.reuse.verify": 0.1},
        "tools.get.reuse.verify: can't stand",
    ),
    (
        {"tools.late.code": {"sorce": ""}},
        'tools.late.code.sorce: is not a known field; did you mean "source"?',
    ),
    ({"tools.late.code.tools": ["get", "gett"]}, "tools.late.code.tools[1]: there is no tool"),
    ({"tools.late.code.tools": ["get", "get"]}, "tools.late.code.tools[1]: get is listed twice"),
    (
        {"environments.test": {}, "tools": {"a": {"http": {"url": "${var:shop}"}}}},
        "tools.a.http.url: the variable shop has no value in test",
    ),
    (
        {"environments.staging.shop": "x", "tools": {"a": {"http": {"url": "${var:shop}"}}}},
        "tools.a.http.url: must start with",
    ),
    ({BODY: {}, "tools.cancel.http.form": {}}, "tools.cancel.http.form: can't stand beside `body`"),
    (
        {"tools.get.http.basic.username": "a"},
        "tools.get.http.headers.Authorization: can't stand beside `basic`",
    ),
    ({"tools.get.reads": ["order:{id}"]}, "tools.get.reads[0]: {id} is not a parameter"),
    ({"tools.get.reads": [" "]}, "tools.get.reads[0]: can't be empty"),
    ({"tools.cancel.writes": ["${secret:key}"]}, "tools.cancel.writes[0]: a record's name may use only"),
    ({"tools.cancel.writes": ["${cache:token}"]}, "tools.cancel.writes[0]: a record's name may use only"),
    ({"tools.cancel.writes": ["${call:id}"]}, "tools.cancel.writes[0]: a record's name may use only"),
    (
        {"tools.fn.parameters": ORDER, "tools.fn.lambda.function": "{order_id}"},
        "tools.fn.lambda.function: an argument can't",
    ),
    ({"tools.get.tests": [{"name": "a"}]}, "tools.get.tests[0].arguments.order_id: is required"),
    (
        {"tools.fn.tests": [{"name": "a", "arguments": {"b": 1}}]},
        "tools.fn.tests[0].arguments.b: is not expected",
    ),
    ({"tools.fn.tests": [{"name": "a", "expect": "=="}]}, "tools.fn.tests[0].expect: is not valid JMESPath"),
    ({"tools.fn.accepts_caches": ["none"]}, "tools.fn.accepts_caches[0]: there is no cache"),
    ({"tools.fn.accepts_caches": ["spare"]}, "tools.fn.accepts_caches: nothing fills"),
    ({"tools.late.accepts_caches": ["token"]}, "tools.late.accepts_caches[0]: token is a credential"),
    ({"tools.ask.accepts_caches": ["jwt"]}, "tools.ask.accepts_caches[0]: jwt is a credential"),
    (
        {"tools.ask.accepts_caches": [ID], "tools.get.hide_output": True},
        "tools.ask.accepts_caches[0]: orders holds hidden",
    ),
    (
        {"tools.ask.ai.output": {"type": "object", "required": 1}},
        "tools.ask.ai.output.required: must be an array",
    ),
    (
        {"tools.ask.ai.model.provider": "bedrock", "tools.ask.ai.model.base_url": "https://a.example"},
        "tools.ask.ai.model.base_url: is only for",
    ),
    ({"tools.fn.reuse.cache": "orders"}, "tools.fn.reuse.cache: orders is already filled by get"),
    ({"tools.fn.reuse.cache": "jwt"}, "jwts.shop.cache: jwt is already filled by fn"),
    (
        {"jwts.more": {"cache": "none", "algorithm": "HS256", "key": "key"}},
        "jwts.more.cache: there is no cache",
    ),
    (
        {"jwts.shop.algorithm": "HS256", "jwts.shop.key_type": "pem"},
        "jwts.shop.key_type: must be secret, base64",
    ),
    (
        {"tools.late.code.tools": ["late"]},
        "tools.late: needs itself, in a cycle of calls or caches: late → late",
    ),
    ({"tools.late.code.tools": ["ask"], "tools.ask.ai.tools": ["late"]}, "tools.late: needs itself"),
    (
        {"jwts.shop.claims.a": "${cache:orders}"},
        "tools.get: needs itself, in a cycle of calls or caches: get → the JWT shop → get",
    ),
    ({"tools.login.http.body": "${cache:token}"}, "tools.login: needs itself"),
    (chain(9), "tools.t0: nests calls more than 8 deep"),
    (chain(499), "tools.t490: nests calls more than 8 deep"),
    (chain(500), "tools: may have at most 500 entries"),
    (
        {**SHARED, "tools.get.http.body": "${secret:own}"},
        "tools.get.reuse.share: can't be account: it uses the secret own",
    ),
    (
        {**SHARED, "tools.get.reads": ["${scope:person}"]},
        "tools.get.reuse.share: can't be account: it uses ${scope:person}",
    ),
    (
        {**SHARED, "tools.get.http.body": "${cache:token}"},
        "tools.get.reuse.share: can't be account: it uses the cache token",
    ),
    (
        {**SHARED, "tools.get.accepts_caches": ["token"]},
        "tools.get.reuse.share: can't be account: it uses the cache token",
    ),
    (
        {**SHARED, "jwts.shop.key": "own"},
        "tools.get.reuse.share: can't be account: it relies on the JWT shop",
    ),
    (
        {"tools.late.reuse.share": "account", "tools.get.http.body": "${scope:person}"},
        "tools.late.reuse.share: can't be account: it relies on get",
    ),
    (
        {"tools.get.reuse.share": "environment", "accounts": "separate"},
        "tools.get.reuse.share: under `accounts: separate`, environment is for data that no write changes",
    ),
    (
        {"tools.late.reuse.share": "environment", "accounts": "separate"},
        "tools.late.reuse.share: under `accounts: separate`, environment is for data that no write changes",
    ),
]

GOOD_EDITS = [
    {},
    {"tools": {}, "jwts": {}},
    chain(8),
    {"tools.ask.ai.output": {"type": "array", "items": {"type": "string"}}},
    {
        URL: "https://${secret:key}.shop.example:${var:port}/{+order_id}{?order_id}",
        "environments": {"a": {"shop": "https://a.example", "port": 1}},
    },
    {URL: "${cache:token/instance_url}{/order_id*}"},
    {URL: f"HTTPS://shop.example/a@b?id={ID}/id&call=${{call:id}}"},
    {BODY: {"query": "{ order(id: {order_id}) {id} }", "plain": "$\\{env:HOME}", "id": f"{ID}/a~1b"}},
    {f"{HEADERS}.X-Json": '{"a": 1} \\{text}', f"{HEADERS}.X-Count": 1},
    {"tools.cancel.writes": ["{order_id}:${scope:person}${var:shop}${cache:orders/id}"]},
    {"tools.login.saves": {"own": "/refresh_token"}, "jwts.shop.backdate": 479},
    {"tools.get.accepts_caches": ["orders", "token"]},
    {"tools.get.reuse.share": "environment", "tools.late.reuse.share": "environment"},
    {
        "tools.login.reuse.share": "environment",
        "tools.get.reuse.share": "environment",
        "tools.get.http.body": "${cache:token}",
    },
    {
        "tools.fn.parameters": {"type": "object", "properties": {"n": {"type": "integer"}}},
        "tools.fn.accepts_caches": ["orders"],
        "tools.fn.tests": [{"name": "a", "arguments": {"n": f"{ID}/n"}}],
    },
]


@pytest.mark.parametrize("edits", GOOD_EDITS)
def test_a_sound_definition_passes_without_warnings(edits):
    agent = check(edited(edits))
    assert (agent.name, warnings(agent)) == ("support", [])


@pytest.mark.parametrize(("place", "value", "words"), BAD_VALUES, ids=[ascii(case[0]) for case in BAD_VALUES])
def test_a_bad_value_gets_one_finding_at_its_place(place, value, words):
    [finding] = findings_of(edited({place: value}))
    assert finding.startswith(f"{place}: ")
    assert words in finding


@pytest.mark.parametrize(("edits", "start"), BAD_EDITS, ids=[start for _, start in BAD_EDITS])
def test_parts_that_disagree_get_one_finding(edits, start):
    [finding] = findings_of(edited(edits))
    assert finding.startswith(start)


def test_findings_of_every_sort_come_together():
    document = edited({"tools.get.reus": {}, URL: "${var:none}", "jwts.shop.claims.exp": 1})
    findings = findings_of(document, syntax_error=lambda source: "line 1: no" if source else None)
    places = [finding.partition(": ")[0] for finding in findings]
    assert places == ["tools.get.reus", URL, "jwts.shop.claims.exp", "tools.late.code.source"]


def test_a_write_by_default_is_warned_of_with_the_tools_that_it_costs():
    quiet = {"code": {"source": ""}, "reuse": {}}
    [warning] = warnings(
        check(edited({"tools.cancel.writes": GONE, "tools.get.reads": GONE, "tools.quiet": quiet}))
    )
    assert warning.place == ("tools", "cancel")
    assert "its method is POST, so each call drops the stored results of get, late;" in warning.message


def test_a_body_member_that_is_nearly_an_argument_is_warned_of():
    [warning] = warnings(check(edited({BODY: {"id": "{orderid}"}})))
    assert (
        str(warning) == f'{BODY}.id: "{{orderid}}" is sent as text; did you mean the argument {{order_id}}?'
    )


def test_a_document_that_is_too_deep_or_not_an_object_is_refused():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert "nested" in findings_of(edited({BODY: deep}))[0]
    assert "not an array" in findings_of([])[0]


def places_in(value, prefix=""):
    for key, member in value.items() if isinstance(value, dict) else ():
        yield prefix + key
        yield from places_in(member, f"{prefix}{key}.")


KEYWORDS = [
    "type",
    "object",
    "properties",
    "$ref",
    "#",
    "$id",
    "$schema",
    "default",
    "allOf",
    "items",
    "[key]",
]
NAMES = [
    "code",
    "tools",
    "get",
    "jwt:shop",
    "orders",
    "own",
    "${cache:jwt}",
    "${cache:}",
    "{}",
    "{",
    "account",
]
WORDS = st.sampled_from(KEYWORDS + NAMES) | st.text(max_size=6)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from([*places_in(GOOD), X, BODY, HEADERS, "tools.ask.ai.output"]), JSON)
def test_any_json_passes_or_is_invalid(place, value):
    try:
        said = warnings(check(edited({place: value})))
    except Invalid as invalid:
        said = invalid.findings
    assert all(0 < len(finding.message.encode()) < 2000 for finding in said)
