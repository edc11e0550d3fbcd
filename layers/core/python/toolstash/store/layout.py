"""The names that the table and the bucket are built around, for the stack and the local server alike."""

PARTITION_KEY = "pk"
SORT_KEY = "sk"
TTL_ATTRIBUTE = "ttl"
OWNER_ATTRIBUTE = "whose"
# All that an erasure's scan of the table may see.
SCANNED = [PARTITION_KEY, SORT_KEY, OWNER_ATTRIBUTE]

# Partition key prefixes. The roles' policies grant by these.
DEFINITIONS = "def#"
KEYS = "key#"
SECRETS = "secret#"
ENTRIES = "entry#"
STAMPS = "stamp#"
VALUES = "value#"
LOCKS = "lock#"
CONSENTS = "consent#"
IDEMPOTENCY = "once#"
REPLIES = "reply#"
CONVERSATIONS = "talk#"
HISTORY = "log#"
# Within the history: the lists of calls that asked for the same approval.
ASKED = f"{HISTORY}asked#"
LIMITS = "limit#"
RENEWALS = "jwt#"
STATISTICS = "stats#"
ERASURES = "erase#"
WRITTEN_BY_CALLS = (
    SECRETS,
    ENTRIES,
    STAMPS,
    VALUES,
    LOCKS,
    CONSENTS,
    IDEMPOTENCY,
    REPLIES,
    CONVERSATIONS,
    HISTORY,
    LIMITS,
)

# Object key prefixes. The bucket's lifecycle rules expire the first two.
RESULT_OBJECTS = "results/"
HISTORY_OBJECTS = "history/"
DEFINITION_OBJECTS = "definitions/"
CALL_OBJECTS = (RESULT_OBJECTS, HISTORY_OBJECTS)
RESULT_OBJECT_DAYS = 8
