"""The product's limits, in one place."""

MEBIBYTE = 1024 * 1024
HOUR = 3600
DAY = 24 * HOUR

ARGUMENT_BYTES = MEBIBYTE
ARGUMENT_DEPTH = 64
RESULT_BYTES = 4 * MEBIBYTE
RESULT_DEPTH = 200
# The `result_chars` of a new agent file, and the size of a part of a result where none is set.
USUAL_RESULT_CHARS = 20_000
SECRET_CHARACTERS = 32 * 1024
TOOLS = 500
# So that it fits in a reply.
DEFINITION_BYTES = 4 * MEBIBYTE
NESTED_DEPTH = 8
NESTED_CALLS = 200
TURN_CALLS = 25
PREFETCH_RULES = 10
RULE_PREFETCHES = 25
TURN_PREFETCHES = 50
# Of a new AWS account's ten Lambda instances.
PREFETCH_WORKERS = 4
RECORDS = 25
# A whole core, which the roll-up needs to count all that the stack lets in.
ROLLUP_MEGABYTES = 1769

TTL_SECONDS = 7 * DAY
TIMEOUT_SECONDS = 840
# API Gateway hangs up at 30 s.
REQUEST_SECONDS = 28
WAIT_SECONDS = 25
# A call writes nothing later than this after it last made sure that its scope hasn't been erased.
ERASURE_NOTICE_SECONDS = 4
