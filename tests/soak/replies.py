"""A reply from one of the soak's own servers."""

import json

from toolstash.local.loopback import Response


def as_json(status, document, headers=()):
    return Response(status, [("Content-Type", "application/json"), *headers], json.dumps(document).encode())
