"""Keeping a refresh token that changes with every use."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from toolstash.definitions.jsontext import Json
from toolstash.rules.basis import SECRET
from toolstash.rules.outcome import CallFailed
from toolstash.rules.pointers import value_at
from toolstash.rules.redaction import MARKER_OPENING
from toolstash.services import telemetry
from toolstash.services.call import Call
from toolstash.services.retries import retry_until, until
from toolstash.store.addresses import Address
from toolstash.store.errors import StoreUnavailable
from toolstash.store.secrets import StoredSecret

_SAVING_SECONDS = 30
# With less time than this, a run would spend the token and not live to hear of the next.
_SHORTEST_RUN = 1


@contextmanager
def one_at_a_time(call: Call) -> Iterator[None]:
    """Hold every secret that the tool replaces, and see the value that the last holder left."""
    addresses = sorted(map(call.state.at.secret, call.plan.tool.saves))
    owner = secrets.token_hex(8)
    with ExitStack() as held:
        for address in addresses:
            held.callback(_release, call, address, owner)
            _acquire(call, address, owner)
        if addresses:
            call.state.reads.read_again(addresses)
        yield


def _rotated_values(call: Call, result: Json) -> dict[str, str]:
    """The new secrets in a reply. A server that didn't rotate leaves its member out."""
    found = {name: value_at(result, pointer) for name, pointer in call.plan.tool.saves.items()}
    texts = {name: value for name, value in found.items() if isinstance(value, str) and value}
    # A model is shown only redacted results, and to save that mark would lose the token.
    return {name: value for name, value in texts.items() if MARKER_OPENING not in value}


def save(call: Call, result: Json) -> None:
    """Replace each secret that the tool `saves` with its new value in the reply."""
    values = _rotated_values(call, result)
    call.context.sensitive.mark_secrets(values)
    deadline = min(call.deadline, time.time() + _SAVING_SECONDS)
    for name, value in values.items():
        _save(call, name, value, deadline)


def _save(call: Call, name: str, value: str, deadline: float) -> None:
    """It keeps its version, and so costs no hits. A value that someone has set meanwhile stays."""
    seen = call.state.reads.find(call.state.at.secret(name))
    version = seen.version if isinstance(seen, StoredSecret) else None
    try:
        secret = retry_until(deadline, partial(call.store.secrets.seal, call.state.at, name, value, version))
        retry_until(deadline, partial(call.store.secrets.replace, seen, secret))
    except StoreUnavailable as error:
        telemetry.count("SecretSaveFailures")
        telemetry.logger().error("secret not saved", agent=call.snapshot.name, secret=name, cause=str(error))
        message = f"The new value of the secret `{name}` could not be saved. Set it again."
        raise CallFailed("secret_not_saved", message) from None
    call.effects.inherit({SECRET + name: secret.version})


def _acquire(call: Call, address: Address, owner: str) -> None:
    for _ in until(call.deadline - _SHORTEST_RUN):
        now = time.time()
        lapses = min(call.deadline, now + call.plan.tool.seconds_allowed + _SAVING_SECONDS) + 5
        if now <= call.deadline - _SHORTEST_RUN and call.store.locks.acquire(address, owner, lapses):
            return
    raise CallFailed("timeout", f"`{call.name}` ran out of time waiting for another run that uses its token.")


def _release(call: Call, address: Address, owner: str) -> None:
    with telemetry.tolerating_store_trouble("releasing a lock"):
        call.store.locks.release(address, owner)
