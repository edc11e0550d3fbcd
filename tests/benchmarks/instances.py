"""A Lambda instance: a process of its own, so that its CPU is the handler's alone."""

import base64
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

LAMBDAS = Path(__file__).with_name("lambdas")


@dataclass(frozen=True)
class Answer:
    reply: dict
    cpu_ms: float
    # Since the process began.
    lifetime_cpu_ms: float

    @property
    def json(self):
        text = self.reply["body"]
        return json.loads(base64.b64decode(text) if self.reply.get("isBase64Encoded") else text or "{}")

    @property
    def is_error(self):
        return self.reply["statusCode"] >= 400 or bool(self.json.get("error"))


class Instance:
    def __init__(self, python, handler, environment):
        """`python` is the interpreter with its options, and `handler` a file."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*python, "-B", "-P", "-u", LAMBDAS / "host.py", handler.parent, handler.stem],
            env={"AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand", **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._log, self._process:
            self._process.kill()

    @property
    def log_bytes(self):
        return self._log.tell()

    def invoke(self, event):
        """An error is refused, so that no figure describes one."""
        answer = Answer(**self._ask(event=event))
        if answer.reply and "statusCode" in answer.reply and answer.is_error:
            raise RuntimeError(f"{event['rawPath']} answered {answer.reply['body'][:500]}")
        return answer

    def invoke_together(self, warm_ups, event):
        return [Answer(**answer) for answer in self._ask(warm_ups=warm_ups, event=event)]

    def _ask(self, **order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._log.seek(0)
        raise RuntimeError(f"An instance has died:\n{self._log.read().decode()[-3000:]}")
