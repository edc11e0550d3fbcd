"""A tool as one would write it by hand: a request, whose answer is the result."""

import re
from urllib.parse import quote

import urllib3

_http = urllib3.PoolManager()


def send(method, url, headers, arguments):
    """Arguments that the URL doesn't name go in the query of a GET, and in the body of anything else."""
    rest = dict(arguments)
    url = re.sub(r"\{(\w+)\}", lambda name: quote(str(rest.pop(name[1]))), url)
    reply = _http.request(method, url, headers=headers, **{"fields" if method == "GET" else "json": rest})
    if reply.status >= 400:
        raise RuntimeError(f"{url} answered {reply.status}: {reply.data[:500]}")
    return reply.json() if "json" in reply.headers["Content-Type"] else reply.data.decode()
