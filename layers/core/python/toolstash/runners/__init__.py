"""One module per kind of tool, each with `run(job) -> Outcome`."""

from importlib import import_module

from toolstash.rules.outcome import Outcome
from toolstash.runners.job import Job


def run(job: Job) -> Outcome:
    # Imported on first use, so that a cold start loads no engine or model client.
    module = "lambda_" if job.tool.kind == "lambda" else f"{job.tool.kind}.runner"
    outcome: Outcome = import_module(f"{__name__}.{module}").run(job)
    return outcome
