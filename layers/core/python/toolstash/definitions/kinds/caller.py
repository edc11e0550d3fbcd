"""The `caller` kind: a function that runs in the caller's own process."""

from toolstash.definitions.kinds.kind import Kind


class Caller(Kind):
    """The gateway answers hits. On a miss it tells its caller to run the tool, and is sent the result."""

    name = "caller"
