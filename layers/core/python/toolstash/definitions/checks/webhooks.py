"""Checks of webhooks."""

import re
from collections.abc import Iterator

from toolstash.definitions import limits
from toolstash.definitions.agent import Agent
from toolstash.definitions.base import Place
from toolstash.definitions.checks.languages import check_pointer
from toolstash.definitions.checks.names import undeclared
from toolstash.definitions.findings import Finding
from toolstash.definitions.templates import Argument, Reference, Templates


def check_webhooks(agent: Agent) -> Iterator[Finding]:
    for name, webhook in agent.definition.webhooks.items():
        place: Place = ("webhooks", name)
        if webhook.secret not in agent.secrets:
            yield Finding((*place, "secret"), undeclared("secret", webhook.secret, agent.secrets))
        elif agent.secrets[webhook.secret].per == "person":
            yield Finding(
                (*place, "secret"), "must be a secret per environment or per account, not per person"
            )
        if webhook.records is not None and not 0 < len(webhook.records) <= limits.RECORDS:
            message = f"must have 1 to {limits.RECORDS} records; leave it out to report an undeclared change"
            yield Finding((*place, "records"), message)
        templates = Templates(webhook.pointers, ())
        for index, record in enumerate(webhook.records or ()):
            yield from _check_record(agent, templates, record, (*place, "records", index))


def _check_record(agent: Agent, templates: Templates, record: str, place: Place) -> Iterator[Finding]:
    if not record:
        yield Finding(place, "can't be empty")
    for part in templates.parse(record):
        if isinstance(part, Argument):
            yield from check_pointer(part.name, place)
        elif isinstance(part, Reference):
            yield from _check_reference(agent, part, place)
        elif isinstance(part, str) and re.fullmatch(r"\{.*\}", part):
            yield Finding(place, f"{part} is not a JSON Pointer into the payload, such as {{/order/id}}")
        elif isinstance(part, str) and "*" in part:
            yield Finding(place, "has no wildcards; name a record that all of those reads list")


def _check_reference(agent: Agent, reference: Reference, place: Place) -> Iterator[Finding]:
    if reference.kind != "var" or reference.pointer:
        yield Finding(place, "may hold only JSON Pointers, such as {/order/id}, and ${var:NAME}")
        return
    for environment, variables in agent.environments.items():
        if reference.name not in variables:
            yield Finding(place, f"the environment {environment} has no variable {reference.name}")
