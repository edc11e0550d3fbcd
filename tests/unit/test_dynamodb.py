"""The table through botocore and PynamoDB: what their errors mean, and which items can be read."""

import pytest

from tests.support.models import point_aws_at
from tests.support.upstream import Reply
from toolstash.store.addresses import Address
from toolstash.store.errors import StoreRefused, StoreUnavailable, Throttled
from toolstash.store.items import UnknownItem, item_from
from toolstash.store.stamps import Stamp
from toolstash.store.table import Table

ADDRESS = Address("stamp#1", "-")
STAMP = Stamp(*ADDRESS, n=2**60 + 1, by="write", marks={"1.0#a"}).serialize()


@pytest.fixture
def table(upstream, monkeypatch):
    point_aws_at(monkeypatch, "DYNAMODB", upstream.url)
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "toolstash-gateway")
    return Table("table")


def test_a_request_names_its_function_for_cloudtrail(table, upstream):
    table.delete(ADDRESS)

    assert "app/toolstash-gateway" in upstream.requests[0].headers["User-Agent"]


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply({"__type": "com.amazon.coral.service#AccessDeniedException"}, 400), StoreRefused),
        (Reply(b"", 413), StoreRefused),
        (Reply({"__type": "com.amazon.coral.availability#ThrottlingException"}, 400), Throttled),
        (Reply(b"<html><body><b>Http/1.1 Service Unavailable</b></body></html>", 503), StoreUnavailable),
        (Reply(b'{"Attributes": {"'), StoreUnavailable),
    ],
)
def test_only_an_error_that_may_pass_is_tried_again_and_only_a_few_times(table, upstream, reply, kind):
    upstream.on("/", reply)
    with pytest.raises(StoreUnavailable) as raised:
        table.delete(ADDRESS)

    assert raised.type is kind
    assert len(upstream.requests) in ([1] if kind is StoreRefused else range(2, 6))


def test_without_credentials_nothing_is_sent(table, upstream, monkeypatch):
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: None)
    with pytest.raises(StoreRefused, match="NoCredentialsError"):
        Table("table").find(Address("entry#1", "-"))

    assert upstream.requests == []


def test_an_item_keeps_its_long_numbers_and_passes_over_unknown_attributes():
    stamp = item_from(STAMP | {"newer": {"L": []}})

    assert (type(stamp), stamp.n, stamp.marks) == (Stamp, 2**60 + 1, {"1.0#a"})


@pytest.mark.parametrize(
    "change",
    [{"format": None}, {"format": {"S": "stamp/99"}}, {"n": None}, {"n": {"NULL": True}}, {"n": {"S": "1"}}],
    ids=str,
)
def test_an_item_of_another_format_or_without_a_required_attribute_is_unknown(change):
    raw = {name: value for name, value in (STAMP | change).items() if value}

    assert item_from(raw) == UnknownItem(ADDRESS, raw)
