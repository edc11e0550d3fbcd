"""Whether the scheduled functions are running."""

import time

from toolstash.definitions.jsontext import JsonObject
from toolstash.rules.times import iso
from toolstash.services.telemetry import tolerating_store_trouble
from toolstash.store.schedules import ADDRESSES, Job, LastRun, last_run_now
from toolstash.store.store import Store


def record_run(store: Store, job: Job) -> None:
    with tolerating_store_trouble("noting a scheduled run"):
        store.table.put(last_run_now(job))


def list_schedules(store: Store) -> list[JsonObject]:
    found = store.table.get_many(list(ADDRESSES.values()))
    return [_describe(job, found.get(address)) for job, address in ADDRESSES.items()]


def _describe(job: Job, run: object) -> JsonObject:
    if not isinstance(run, LastRun):
        return {"name": job, "last_run_at": None, "age": None}
    # The age is worked out here, since the caller's clock may be wrong.
    return {"name": job, "last_run_at": iso(run.at), "age": round(max(time.time() - run.at, 0), 1)}
