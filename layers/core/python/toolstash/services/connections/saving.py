"""Storing how a renewal ended. If the store is down, a worker goes on trying after the call has ended."""

from functools import partial

from toolstash.definitions.jsontext import JsonObject
from toolstash.services import telemetry
from toolstash.services.call import Call
from toolstash.services.retries import retry_until
from toolstash.store.errors import StoreUnavailable
from toolstash.store.secrets import StoredSecret
from toolstash.store.store import Store


def save(call: Call, held: StoredSecret, ending: StoredSecret) -> bool:
    """False if someone has changed the connection since `held`.

    Where no worker can be woken, as from another worker, it tries to the end of the request, and then raises.
    """

    def store_or_hand_over() -> bool:
        try:
            return _replace(call.store, held, ending)
        except StoreUnavailable:
            # The tokens in it are sealed.
            event = {"agent": call.snapshot.name, "held": held.serial, "ending": ending.to_dynamodb_dict()}
            with telemetry.tolerating_store_trouble("handing a renewal to a worker"):
                call.context.runtime.wake_worker(
                    event | {"action": "save_renewal", "request_id": telemetry.request_id()}
                )
                return True
            raise

    try:
        return retry_until(call.context.deadline, store_or_hand_over)
    except StoreUnavailable as error:
        _report_loss(call.snapshot.name, error)
        raise


def receive(store: Store, event: JsonObject, deadline: float) -> None:
    """The worker's part."""
    ending = StoredSecret()
    ending.from_dynamodb_dict(event["ending"])
    try:
        retry_until(deadline, partial(_replace_if_held, store, event["held"], ending))
    except StoreUnavailable as error:
        _report_loss(event["agent"], error)


def _replace_if_held(store: Store, serial: str, ending: StoredSecret) -> None:
    held = store.table.get(ending.address, StoredSecret)
    if held and held.serial == serial:
        _replace(store, held, ending)


def _replace(store: Store, held: StoredSecret, ending: StoredSecret) -> bool:
    write = store.secrets.put_note if ending.value == held.value else store.secrets.replace
    return write(held, ending)


def _report_loss(agent: str, error: StoreUnavailable) -> None:
    telemetry.count("SecretSaveFailures")
    telemetry.logger().error("connection not saved", agent=agent, cause=str(error))
