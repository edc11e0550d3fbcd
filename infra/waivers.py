"""Exceptions to cdk-nag's rules. Each is made beside the resource that needs it, with its reason."""

from collections.abc import Iterable
from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from constructs import Construct


def waive(construct: Construct, rule: str, reason: str) -> None:
    Validations.of(construct).acknowledge(Acknowledgment(id=f"AwsSolutions-{rule}", reason=reason))


def waive_wildcards(role: Construct, resources: Iterable[str], reason: str) -> None:
    for resource in resources:
        name = _as_nag_spells_it(Stack.of(role).resolve(resource))
        if "*" in name:
            waive(role, f"IAM5[Resource::{name}]", reason)


def _as_nag_spells_it(value: Any) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator.join(map(_as_nag_spells_it, parts)))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)
