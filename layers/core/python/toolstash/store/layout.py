"""The names that the table and the bucket are built around, for the stack and the local server alike."""

PARTITION_KEY = "pk"
SORT_KEY = "sk"
TTL_ATTRIBUTE = "ttl"

# Partition key prefixes. The roles' policies grant by these.
DEFINITIONS = "def#"
KEYS = "key#"
SECRETS = "secret#"
ENTRIES = "entry#"
STAMPS = "stamp#"
VALUES = "value#"
LOCKS = "lock#"
IDEMPOTENCY = "once#"
REPLIES = "reply#"
CONVERSATIONS = "talk#"
HISTORY = "log#"
LIMITS = "limit#"
RENEWALS = "jwt#"
STATISTICS = "stats#"
WRITTEN_BY_CALLS = (
    SECRETS,
    ENTRIES,
    STAMPS,
    VALUES,
    LOCKS,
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
RESULT_OBJECT_DAYS = 8
