"""How requests' bodies and queries are read, and what is said of bad ones."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from msgspec import Meta

from toolstash.api import forms
from toolstash.api.http import validated
from toolstash.definitions.base import Model
from toolstash.definitions.faults import faults
from toolstash.definitions.findings import Invalid
from toolstash.definitions.model_schemas import schema_of
from toolstash.services.auth.principal import LABEL_PATTERN


@pytest.mark.parametrize(
    ("form", "given", "said"),
    [
        (forms.CallBody, [], "must be an object"),
        (forms.CallBody, {"refresh": "true"}, "refresh: must be true or false"),
        (forms.CallBody, {"max_age": -1}, "max_age: must be at least 0"),
        (forms.CallBody, {"source": "hunter2"}, "source: must be live, try or test"),
        (forms.CallBody, {"code": "v1\n"}, "code: must have 1 to 256 characters, and no control characters"),
        (
            forms.TurnBody,
            {"calls": [{"tool": 1}, {"tol": "a"}]},
            "calls[0].tool: must be a string; calls[1].tool: is required; calls[1].tol: is not a known field",
        ),
        (forms.AgentKeyBody, {"can": ["call"] * 9}, "can: may have at most 8 items"),
        (forms.SecretBody, {"value": ""}, "value: can't be empty"),
        (forms.HistoryQuery, {"limit": "1001"}, "limit: must be at most 1,000"),
        (forms.StatsQuery, {"step": "61"}, "step: must be 60, or whole hours in seconds"),
        (
            forms.HistoryQuery,
            {"since": "2030-01-31T12:00:00"},
            "since: must be a time with its zone, such as 2030-01-31T12:00:00Z",
        ),
    ],
)
def test_each_fault_is_named_without_its_value(form, given, said):
    with pytest.raises(Invalid) as raised:
        validated(form, given)
    assert str(raised.value) == said


def test_a_limit_is_given_as_it_was_declared():
    class Share(Model):
        share: Annotated[float, Meta(ge=0.5, le=0.75)]

    said = [fault.message for share in (0.25, 1) for fault in faults(Share, {"share": share})]

    assert said == ["must be at least 0.5", "must be at most 0.75"]


def test_a_time_needs_no_seconds():
    body = validated(forms.AdminKeyBody, {"expires_at": "2030-01-31T13:00+01:00"})
    assert body.expires_at == datetime(2030, 1, 31, 12, tzinfo=UTC)


def test_arguments_keep_their_digits():
    arguments = {"amount": Decimal("0.10000000000000000001")}
    assert validated(forms.CallBody, {"arguments": arguments}).arguments == arguments


def test_a_schema_has_patterns_that_any_language_reads():
    assert schema_of(forms.EraseBody)["properties"]["account"]["pattern"] == LABEL_PATTERN
