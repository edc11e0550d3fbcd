"""Running a tool: with its secrets and credentials, under its marks, and once more after a 401."""

import time
from dataclasses import dataclass, replace
from functools import partial

from toolstash import runners
from toolstash.definitions.templates import Expander
from toolstash.rules.outcome import CallFailed, Failure, Outcome
from toolstash.rules.redaction import Redactor
from toolstash.runners.job import Job
from toolstash.services import telemetry
from toolstash.services.call import Call
from toolstash.services.credentials import refresh_tokens, sensitive_values
from toolstash.services.pipeline.invalidation import run_marked
from toolstash.services.pipeline.nested import call_nested
from toolstash.services.pipeline.resolve import Inputs, Resolved


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    redactor: Redactor
    began: float
    # False where it failed before the tool was started.
    started: bool


def run(call: Call, inputs: Inputs) -> Run:
    began = time.time()
    attempts = _Attempts(call, inputs)
    try:
        with refresh_tokens.one_at_a_time(call):
            outcome = attempts.make()
            if _deserves_new_credentials(call, outcome) and inputs.references.reject_credentials():
                outcome = attempts.make()
            rotated = refresh_tokens.rotated_values(call, outcome.result)
            attempts.sensitive.extend(rotated.values())
            refresh_tokens.save(call, rotated)
    except CallFailed as failed:
        outcome = Outcome(error=failed.failure)
    if call.fatal:
        outcome = replace(outcome, result=None, error=call.fatal)
    return Run(outcome, Redactor(attempts.sensitive), began, attempts.started)


def _deserves_new_credentials(call: Call, outcome: Outcome) -> bool:
    """Only a run that has done nothing else is safe to repeat, and not one that spends a rotating token."""
    refused = outcome.error is not None and outcome.error.status == 401
    return refused and call.tool.kind.repeats_after_401 and not (call.nested or call.tool.saves)


class _Attempts:
    def __init__(self, call: Call, inputs: Inputs) -> None:
        self._call, self._inputs = call, inputs
        self.sensitive = sensitive_values.known_sensitive(call.facts)
        self.started = False

    def make(self) -> Outcome:
        call, inputs = self._call, self._inputs
        values = inputs.resolved | self._confidential_values()
        arguments = inputs.arguments(call, values)
        stop = min(time.time() + call.tool.seconds_allowed, call.deadline)
        if stop <= time.time():
            raise CallFailed("timeout", f"No time was left to run `{call.name}`.")
        job = Job(
            tool=call.tool,
            arguments=arguments,
            scope=call.facts.scope,
            call_id=call.id,
            expander=Expander(call.snapshot.templates(call.name), arguments, values),
            tool_deadline=stop,
            allowed_networks=call.tree.runtime.allowed_networks,
            nested_tools={name: call.snapshot.tools[name] for name in call.tool.nested_tools},
            call_tool=partial(call_nested, call, stop),
        )
        return run_marked(call, inputs.stamps_written, stop, partial(self._start, job))

    def _start(self, job: Job) -> Outcome:
        self.started = True
        try:
            return runners.run(job)
        except CallFailed:
            raise
        except Exception as error:
            telemetry.report_fault(error)
            return Outcome(
                error=Failure("internal_error", "toolstash failed while running the tool."), unsettled=True
            )

    def _confidential_values(self) -> Resolved:
        call, inputs = self._call, self._inputs
        wanted = [*call.snapshot.uses(call.name).references, *inputs.standing_for.values()]
        fills_before = len(call.children)
        # Secrets first: one that is missing should spare a credential's filler its run.
        values = inputs.references.resolve(each for each in wanted if each.kind == "secret")
        values |= inputs.references.resolve(filter(inputs.references.is_credential, wanted))
        self.sensitive += sensitive_values.sent_by(call.snapshot, call.name, values, inputs.references.values)
        if len(call.children) > fills_before:
            # A filler has sent tokens of its own, and may have saved a secret.
            self.sensitive += sensitive_values.known_sensitive(
                replace(call.facts, reads=call.store.new_read_set())
            )
        return values
