"""Tools to put in a test's agent, and ways to stop a call at a chosen step."""

import threading
from collections import Counter

from tests.support.upstream import Gate

TTL = 300
# Long enough that a busy machine times nothing out, and short enough to need no worker.
TIMEOUT = 25
_PARAMETERS = {"type": "object", "properties": {"id": {}}, "additionalProperties": True}


def read(upstream, path="/read", **settings):
    """A reusing tool. Its arguments, of any type, go upstream as a JSON body."""
    http = {"method": "POST", "url": upstream.url + path}
    return {"parameters": _PARAMETERS, "http": http, "timeout": TIMEOUT, "reuse": {"ttl": TTL}, **settings}


def write(upstream, path="/write", **settings):
    http = {"method": "POST", "url": upstream.url + path}
    return {"parameters": _PARAMETERS, "http": http, "timeout": TIMEOUT, **settings}


def calling(*tools, **settings):
    """A reusing code tool that passes its arguments to each of these in turn, and lists their results."""
    source = f"return [{', '.join(f'await tools.{tool}(args)' for tool in tools)}];"
    code = {"source": source, "tools": list(dict.fromkeys(tools))}
    return {"parameters": _PARAMETERS, "code": code, "timeout": TIMEOUT, "reuse": {"ttl": TTL}, **settings}


def served(call):
    """`hit`, or the reason why the tool ran."""
    return call["cache"]["reason"] or call["cache"]["status"]


def kept(call):
    """`stored`, or the reason why a miss wasn't."""
    return "stored" if call["cache"]["stored"] else call["cache"]["not_stored"]


def clear(stack, tool):
    assert stack.admin("POST", f"/tools/{tool}/clear").status == 200


def invalidate(stack, body=None, **options):
    assert stack.gateway("POST", "/invalidate", body or {}, **options).status == 200


class Held:
    """A call that has reached the upstream, and waits there until `finish`."""

    def __init__(self, stack, upstream, tool, arguments=None, *, path=None, reply="held", **options):
        self._gate = Gate()
        first = threading.Lock()

        def answer(request):
            if not first.acquire(blocking=False):
                return {"run": len(upstream.requests)}
            self._gate.hold()
            return reply

        upstream.on(path or f"/{tool}", answer)
        self._future = stack.start(stack.call, tool, arguments, **options)
        self._gate.await_arrivals()

    def finish(self):
        self._gate.open()
        return self._future.result()


class Killed(BaseException):
    """Stops a handler where it stands, as the loss of its Lambda instance would."""


def is_lookup(request):
    return request.operation == "BatchGetItem" and request.touches("entry#")


def is_claim(request):
    return _updates(request, "entry#") and _sets(request, "until")


def is_finish(request):
    return _updates(request, "entry#") and not _sets(request, "until")


def is_bump(request):
    return _updates(request, "stamp#") and _sets(request, "by")


def is_unmark(request):
    return _updates(request, "stamp#") and not _sets(request, "by")


def is_history(request):
    return request.operation == "BatchWriteItem" and request.touches("log#")


def at_first(stack, matches, act):
    """`act(send)` stands in for the first AWS request that matches."""
    first = threading.Lock()
    return stack.intercepting(
        lambda request, send: act(send) if matches(request) and first.acquire(blocking=False) else send()
    )


def before_first(stack, matches, action):
    """Run `action` just before the first AWS request that matches is sent."""

    def act(send):
        action()
        return send()

    return at_first(stack, matches, act)


def killed_at(stack, matches):
    def interceptor(request, send):
        if matches(request):
            raise Killed
        return send()

    return stack.intercepting(interceptor)


def waiting(stack, count, tool, arguments=None, **options):
    """The futures of that many calls, each of which has found another's run and looked again."""
    looks, arrivals = Counter(), threading.Semaphore(0)

    def interceptor(request, send):
        if is_lookup(request):
            looks[threading.get_ident()] += 1
            if looks[threading.get_ident()] == 2:
                arrivals.release()
        return send()

    with stack.intercepting(interceptor):
        futures = [stack.start(stack.call, tool, arguments, **options) for _ in range(count)]
        for _ in futures:
            assert arrivals.acquire(timeout=TIMEOUT), "a caller did not wait"
    return futures


def _updates(request, prefix):
    return request.operation == "UpdateItem" and request.touches(prefix)


def _sets(request, attribute):
    return attribute in request.parameters["ExpressionAttributeNames"].values()
