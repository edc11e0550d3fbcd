"""The process in which a `code` tool runs: `python -I -S child.py ENGINE_FOLDER CPU_SECONDS`.

It passes lines between its standard streams and `harness.js`. It imports next to nothing, to start quickly.
"""

import resource
import sys

HEAP_BYTES = 128 * 1024 * 1024
PROCESS_BYTES = 3 * HEAP_BYTES


def main(engine_folder: str, cpu_seconds: str) -> None:
    sys.path.append(engine_folder)
    import _quickjs

    # Some scripts escape the engine's own limits. The parent kills us on time; these hold even if it dies.
    resource.setrlimit(resource.RLIMIT_CPU, (int(cpu_seconds), int(cpu_seconds)))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (PROCESS_BYTES, PROCESS_BYTES))

    context = _quickjs.Context()
    context.set_memory_limit(HEAP_BYTES)
    context.add_callable("sendLine", send_line)
    with open(__file__.removesuffix("child.py") + "harness.js", "rb") as harness:  # noqa: PTH123
        receive = context.eval(harness.read().decode())
    for line in sys.stdin.buffer:
        receive(line.decode())
        while context.execute_pending_job():
            pass
        receive('{"idle": true}')


def send_line(line: str) -> None:
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
