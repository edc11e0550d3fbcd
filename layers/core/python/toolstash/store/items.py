"""What all items have in common."""

from typing import Any, TypeAlias

from msgspec import Struct
from pynamodb.attributes import DiscriminatorAttribute, NumberAttribute, UnicodeAttribute
from pynamodb.exceptions import PynamoDBException
from pynamodb.expressions.condition import Condition
from pynamodb.models import Model

from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.errors import Unreadable

# An item as DynamoDB sends it.
Raw: TypeAlias = dict[str, Any]


class Item(Model):
    """An item. Readers pass over attributes that they don't know, so a release may add optional ones."""

    pk = UnicodeAttribute(hash_key=True, attr_name=layout.PARTITION_KEY)
    sk = UnicodeAttribute(range_key=True, attr_name=layout.SORT_KEY)
    # The item's kind and the version of its format, such as `entry/1`.
    format = DiscriminatorAttribute()
    # When DynamoDB may sweep it. It may do so days late, so no reader relies on it.
    ttl = NumberAttribute(null=True, attr_name=layout.TTL_ATTRIBUTE)
    # The account or person whose data it holds; see `ScopeAddresses.whose`.
    whose = UnicodeAttribute(null=True)

    @property
    def address(self) -> Address:
        return Address(self.pk, self.sk)

    @property
    def tag(self) -> str:
        """Its `whose`. For an item of format 1 it is worked out, where the item says enough."""
        return self.whose or ""

    def as_erased(self) -> "UnknownItem":
        return UnknownItem(self.address, self.serialize(), is_erased=True)


class Tombstone(Item, discriminator="tombstone/1"):
    """Stands for a while where an item was deleted, so that a stalled write can't land and bring it back."""

    serial = UnicodeAttribute()


class UnknownItem(Struct, frozen=True):
    """An item that this release can't read: it is damaged or erased, or a newer release stored it."""

    address: Address
    raw: Raw
    is_erased: bool = False

    def text(self, attribute: str) -> str | None:
        value: str | None = self.raw.get(attribute, {}).get("S")
        return value


Found: TypeAlias = Item | UnknownItem


def item_from(raw: Raw) -> Found:
    """One item that can't be read must not fail the batch or page that it came in."""
    try:
        item = Item.from_raw_data(raw)
    except (Unreadable, PynamoDBException, ValueError, TypeError, LookupError):
        return UnknownItem(address_of(raw), raw)
    # PynamoDB checks for required attributes only when it writes.
    for attribute in item.get_attributes().values():
        is_required = not attribute.null and attribute.default is None
        stored = raw.get(attribute.attr_name)
        if is_required and (not stored or "NULL" in stored):
            return UnknownItem(address_of(raw), raw)
    return item


def address_of(raw: Raw) -> Address:
    return Address(raw[layout.PARTITION_KEY]["S"], raw[layout.SORT_KEY]["S"])


def still_absent(found: Found | None) -> Condition:
    """The condition that an address still holds no more than was found there in place of a readable item."""
    if isinstance(found, Tombstone):
        unchanged: Condition = Item.pk.does_not_exist() | (Tombstone.serial == found.serial)
        return unchanged
    if not isinstance(found, UnknownItem):
        return Item.pk.does_not_exist()
    # It must be that very item, or a late copy of the write that replaces it would undo later ones.
    serial = found.text("serial")
    has_none = ~Tombstone.serial.is_type()  # type: ignore[no-untyped-call]
    is_same: Condition = Item.pk.exists() & (Tombstone.serial == serial if serial else has_none)
    return is_same
