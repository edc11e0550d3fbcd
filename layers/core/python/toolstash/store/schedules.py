"""When each scheduled function last finished a run."""

import time
from typing import Literal, TypeAlias

from pynamodb.attributes import NumberAttribute

from toolstash.store import layout
from toolstash.store.addresses import Address
from toolstash.store.items import Item

Job: TypeAlias = Literal["rotator", "rollup"]

# Each is under the prefix that its function may write, and that the admin function may read.
ADDRESSES: dict[Job, Address] = {
    "rotator": Address(layout.RENEWALS + "schedule"),
    "rollup": Address(layout.STATISTICS + "schedule"),
}


class LastRun(Item, discriminator="last_run/1"):
    at = NumberAttribute()


def last_run_now(job: Job) -> LastRun:
    return LastRun(*ADDRESSES[job], at=time.time())
