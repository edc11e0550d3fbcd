"""One module per kind of tool, each with `run(job) -> Outcome`."""

from importlib import import_module

from toolstash.rules.outcome import Outcome
from toolstash.runners.job import Job


def run(job: Job) -> Outcome:
    # Imported on first use, so that a cold start loads no engine or model client.
    outcome: Outcome = import_module(job.tool.kind.runner).run(job)
    return outcome
