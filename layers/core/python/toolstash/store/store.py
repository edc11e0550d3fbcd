"""The store's parts, wired together."""

from toolstash.store.agents import Agents
from toolstash.store.clients import Clients
from toolstash.store.consents import Consents
from toolstash.store.conversations import Conversations
from toolstash.store.entries import Entries
from toolstash.store.history import History
from toolstash.store.idempotency import Idempotency
from toolstash.store.keys import Keys
from toolstash.store.locks import Locks
from toolstash.store.payloads import Payloads
from toolstash.store.pending import PendingCalls
from toolstash.store.rate_limits import RateLimits
from toolstash.store.rollups import Rollups
from toolstash.store.secrets import Secrets
from toolstash.store.stamps import Stamps
from toolstash.store.table import Table
from toolstash.store.values import Values
from toolstash.store.vault import Vault


class Store:
    def __init__(self, table: str, bucket: str, kms_key: str, history_seconds: int) -> None:
        self.table = Table(table)
        self.clients = Clients(self.table.connection.session)
        self.payloads = Payloads(self.clients, bucket, Vault(self.clients, kms_key), self.table.erased)
        self.agents = Agents(self.table, self.payloads)
        self.secrets = Secrets(self.table, self.payloads)
        self.keys = Keys(self.table)
        self.entries = Entries(self.table, self.payloads)
        self.stamps = Stamps(self.table)
        self.values = Values(self.table, self.payloads)
        self.locks = Locks(self.table)
        self.consents = Consents(self.table, self.payloads)
        self.history = History(self.table, self.payloads, history_seconds)
        self.pending = PendingCalls(self.table, self.payloads)
        self.idempotency = Idempotency(self.table)
        self.conversations = Conversations(self.table, self.payloads)
        self.rate_limits = RateLimits(self.table)
        self.rollups = Rollups(self.table)
