"""What the rotator has to say about JWTs that it could not renew."""

import time

from pynamodb.attributes import NumberAttribute, UnicodeAttribute

from toolstash.definitions import limits
from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.items import Item


class FailedRenewal(Item, discriminator="renewal/1"):
    at = NumberAttribute()
    message = UnicodeAttribute()


def renewal_address(agent_uid: str, jwt: str, environment: str) -> Address:
    return Address(layout.RENEWALS + agent_uid, f"{jwt}#{environment}")


def failed_renewal(address: Address, message: str) -> FailedRenewal:
    return FailedRenewal(*address, at=time.time(), message=message, ttl=int(time.time()) + limits.DAY)
