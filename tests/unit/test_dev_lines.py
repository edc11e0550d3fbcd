"""The line that `toolstash dev` prints for a call."""

import json

import pytest

from toolstash.cli.serving import summarise_log


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ({"cache": "bypass", "reason": "reuse_off"}, "get bypass 7 ms"),
        ({"cache": "bypass", "reason": "shadow", "check": "same"}, "get bypass (shadow) 7 ms same"),
        ({"cache": "miss", "reason": "verify", "check": "different"}, "get miss (verify) 7 ms different"),
        ({"cache": "miss", "reason": "cold", "prefetched_after": "list"}, "get prefetch 7 ms"),
    ],
)
def test_it_says_why_the_tool_ran_and_what_a_check_found(capsys, logged, shown):
    call = {"message": "call", "tool": "get", "status": "succeeded", "duration_ms": 7}
    summarise_log(json.dumps(call | logged))
    assert capsys.readouterr().out.split()[1:] == shown.split()
