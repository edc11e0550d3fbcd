"""What is kept for ten minutes while a person connects an account: the link, and then the consent."""

import secrets
import time

from pynamodb.attributes import UnicodeAttribute, UnicodeSetAttribute
from pynamodb.expressions.condition import size

from toolstash.definitions.jsontext import Json, JsonObject, digest
from toolstash.store import layout
from toolstash.store.addresses import Address, ScopeAddresses
from toolstash.store.errors import StoreUnavailable
from toolstash.store.items import Item, still_absent
from toolstash.store.payloads import PackedAttribute, PayloadAttribute, Payloads
from toolstash.store.table import Table

LIFE_SECONDS = 600
TRIES = 5
_ATTEMPTS_TO_HOLD = 4


class Link(Item, discriminator="link/1"):
    """Leads a person to a provider. Its address is a digest of its ID, so this item can't give that away."""

    # Who asked for it, and for what.
    about = PackedAttribute()
    # Once it has been opened, sealed: the request to the provider, with its PKCE verifier.
    request = PayloadAttribute(null=True)
    # The callback that has used it up.
    used_by = UnicodeAttribute(null=True)


class Consent(Item, discriminator="consent/1"):
    """Tokens that serve no call until the scope that asked for them has confirmed their code."""

    sealed = PayloadAttribute()
    serial = UnicodeAttribute()
    # A set and not a count, so that a write which is sent twice costs one try.
    tries = UnicodeSetAttribute(null=True)


class Consents:
    def __init__(self, table: Table, payloads: Payloads) -> None:
        self._table, self._payloads = table, payloads

    def add_link(self, at: ScopeAddresses, about: JsonObject) -> str:
        link_id = secrets.token_hex(16)
        link = Link(*_link_address(link_id), about=about, whose=at.whose(), ttl=_end())
        self._table.put(link, Link.pk.does_not_exist())
        return link_id

    def link(self, link_id: str) -> Link | None:
        """None for one that is unknown, used up or too old."""
        link = self._table.get(_link_address(link_id), Link)
        return link if link and link.ttl > time.time() and not link.used_by else None

    def open_link(self, link: Link, request: Json) -> None:
        """Keep the link's request, unless it has one."""
        sealed = self._payloads.dump(request, link.tag, seal_to=link.address)
        is_unopened = Link.pk.exists() & Link.request.does_not_exist()
        self._table.update(link.address, Link, [Link.request.set(sealed)], is_unopened)

    def request_of(self, link: Link) -> Json:
        return self._payloads.load(link.request, link.address)

    def use_link(self, link: Link) -> bool:
        """True for one caller alone."""
        me = secrets.token_hex(8)
        is_mine = Link.pk.exists() & (Link.used_by.does_not_exist() | (Link.used_by == me))
        return self._table.update(link.address, Link, [Link.used_by.set(me)], is_mine)

    def hold(self, at: ScopeAddresses, upstream: str, content: Json) -> None:
        """It takes the place of any that the scope has not confirmed."""
        address, whose = _consent_address(at, upstream), at.whose()
        sealed = self._payloads.dump(content, whose, seal_to=address)
        consent = Consent(*address, sealed=sealed, serial=secrets.token_hex(8), whose=whose, ttl=_end())
        for _ in range(_ATTEMPTS_TO_HOLD):
            seen = self._table.find(address)
            if isinstance(seen, Consent) and seen.serial == consent.serial:
                return
            # Only over what was seen, or a late copy would void a newer code, or bring back a used one.
            unchanged = Consent.serial == seen.serial if isinstance(seen, Consent) else still_absent(seen)
            if self._table.put(consent, unchanged):
                return
        raise StoreUnavailable("the consent keeps changing")

    def waiting(self, at: ScopeAddresses, upstream: str) -> Consent | None:
        consent = self._table.get(_consent_address(at, upstream), Consent)
        return consent if consent and consent.ttl > time.time() else None

    def open_for_a_try(self, consent: Consent) -> Json:
        """Its content, or None if no try is left. The try is counted first, so a crowd gets no more."""
        me = secrets.token_hex(8)
        tried = size(Consent.tries)  # type: ignore[no-untyped-call]
        has_room = Consent.tries.does_not_exist() | (tried < TRIES) | Consent.tries.contains(me)
        may_try = (Consent.serial == consent.serial) & has_room
        if not self._table.update(consent.address, Consent, [Consent.tries.add({me})], may_try):
            return None
        return self._payloads.load(consent.sealed, consent.address)

    def drop(self, consent: Consent) -> None:
        self._table.bury(consent.address, Consent.serial == consent.serial)


def _link_address(link_id: str) -> Address:
    return Address(layout.CONSENTS + digest(link_id))


def _consent_address(at: ScopeAddresses, upstream: str) -> Address:
    return Address(layout.CONSENTS + digest(at.snapshot.uid, at.scope, upstream))


def _end() -> int:
    return int(time.time()) + LIFE_SECONDS
