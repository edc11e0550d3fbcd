"""Stands in for Lambda's runtime: `python host.py FOLDER MODULE` serves one JSON order a line.

It imports next to nothing, since its own start counts towards every cold start.
"""

import json
import os
import resource
import sys
import time


class Context:
    aws_request_id = "benchmark"

    def get_remaining_time_in_millis(self):
        return 30_000


def cpu_ms():
    """Of all this process's threads since it began, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (time.process_time() + children.ru_utime + children.ru_stime) * 1000


def invoke(handler, event):
    before = cpu_ms()
    reply = handler(event, Context())
    after = cpu_ms()
    return {"reply": reply, "cpu_ms": after - before, "lifetime_cpu_ms": after}


def invoke_together(handler, warm_ups, event):
    """Forks an instance for each warm-up. Once all have served theirs, all serve `event`."""
    import multiprocessing

    forking = multiprocessing.get_context("fork")
    barrier, answers = forking.Barrier(len(warm_ups)), forking.Queue()
    one_at_a_time = forking.Lock()

    def serve(warm_up):
        with one_at_a_time:
            invoke(handler, warm_up)
        barrier.wait(120)
        answers.put(invoke(handler, event))

    for warm_up in warm_ups:
        forking.Process(target=serve, args=(warm_up,), daemon=True).start()
    return [answers.get(timeout=120) for _ in warm_ups]


def main(folder, module):
    answers = os.fdopen(os.dup(1), "w")
    # What the handler prints is its log.
    os.dup2(2, 1)
    sys.path.insert(0, folder)
    handler = __import__(module).handler
    for line in sys.stdin:
        order = json.loads(line)
        serve = invoke_together if "warm_ups" in order else invoke
        print(json.dumps(serve(handler, **order)), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
