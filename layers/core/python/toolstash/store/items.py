"""What all items have in common."""

from typing import Any

from msgspec import Struct
from pynamodb.attributes import DiscriminatorAttribute, NumberAttribute, UnicodeAttribute
from pynamodb.expressions.condition import Condition
from pynamodb.models import Model

from toolstash.store import layout
from toolstash.store.addresses import Address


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


class Tombstone(Item, discriminator="tombstone/1"):
    """Stands for an hour where an item was deleted, so that a stalled write can't land and bring it back."""

    serial = UnicodeAttribute()


class UnknownItem(Struct, frozen=True):
    """An item that this release can't read: it is damaged or erased, or a newer release stored it."""

    address: Address
    raw: dict[str, Any]
    is_erased: bool = False

    def text(self, attribute: str) -> str | None:
        value: str | None = self.raw.get(attribute, {}).get("S")
        return value


def still_absent(found: Item | UnknownItem | None) -> Condition:
    """The condition that an address still holds no more than was found there in place of a readable item."""
    if isinstance(found, Tombstone):
        unchanged: Condition = Item.pk.does_not_exist() | (Tombstone.serial == found.serial)
        return unchanged
    return Item.pk.does_not_exist() if found is None else Item.pk.exists()
