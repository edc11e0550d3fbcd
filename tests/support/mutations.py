"""Good input with a few things wrong in it. FUZZ_TIMES multiplies a run's length, and FUZZ_SEED varies it."""

import json
import os
import traceback
from collections import Counter
from copy import deepcopy
from random import Random

from jmespath.functions import Functions

_TEXTS = [
    *("", " ", "*", "-", "0", "5", "true", "null", "a" * 300, "é漢😀", "\0", "a\r\nb", "\u2028", "\ud800"),
    *("{", "}", "{}", "{x}", "${secret:other}", "${", "%", "%zz", "\\", "(", "[", "../..", "/", "?a=b#c"),
    *("#", "#/", "#/paths", "#/a/~", "//[", "=?base64?/w==?=", "object", "array", "string", "body", "path"),
]
_OTHERS = [None, True, False, 0, -1, 1.5, 2**31, 2**64, -(10**400), 1e308, 5e-324, [], {}, [[]], [None], [{}]]
_SNIPPETS = [
    *(b"", b"\0", b"\xff", b"\xef\xbb\xbf", b"\t", b"\n", b'"', b"'", b",", b":", b"- ", b"? ", b"#", b"\\"),
    *(b"NaN", b"1e999", b"1e-999999999", b"9" * 5_000, b"0x" + b"f" * 5_000, b"\\ud800", b"[" * 100),
    *(b"&a ", b"*a", b"<<: *a\n", b"!!binary ", b"!x ", b"\n---\n", b"%YAML 9.9\n", b"|9\n", b"{", b"]"),
]
_OPERANDS = [
    *("@", "*", "[]", "id", "tags", "result", "arguments", "'a'", "'nan'", '"\\ud800"', "`null`", "`1e999`"),
    *("`-1`", "`1.5`", "`[]`", "`{}`", '`[1, "a"]`', "`[[1]]`", '`[{"id": 1}]`', f"`{'9' * 400}`"),
]
_FORMS = [
    *("X.id", "X | X", "X || X", "X && X", "!X", "X == X", "X < X", "[X, X]", "{id: X}", "X[?X]", "X[*]"),
    *("X[]", "X.*", "X[-1]", "X[::0]", "X[1::-1]", "&X", "F(X)", "F(X)", "F(X, X)", "F(X, &X)", "F(&X, X)"),
]
_FUNCTIONS = sorted(Functions.FUNCTION_TABLE)


def cases(count):
    """A generator of random numbers for each case, so that any one can be made again."""
    seed = os.environ.get("FUZZ_SEED", "1")
    return (Random(f"{seed}/{number}") for number in range(count * int(os.environ.get("FUZZ_TIMES", 1))))


def outcomes(count, make, use, refusal):
    """Anything but the refusal fails the test, with an input for each line that raised one."""
    seen, faults = Counter(), {}
    for random in cases(count):
        given = make(random)
        try:
            use(given)
            seen["used"] += 1
        except refusal as reason:
            assert str(reason)  # noqa: PT017
            seen["refused"] += 1
        except Exception as fault:
            fault.add_note(f"The input: {given!r:.6000}")
            faults[traceback.extract_tb(fault.__traceback__)[-1][:2]] = fault
    if faults:
        raise ExceptionGroup("faults", list(faults.values()))
    return seen


def odd_text(random):
    return random.choice(_TEXTS)


def expression(random, depth=3):
    """JMESPath that mostly parses, and seldom makes sense."""
    if depth == 0 or random.random() < 0.2:
        return random.choice(_OPERANDS)
    form = random.choice(_FORMS).replace("F", random.choice(_FUNCTIONS))
    return "".join(expression(random, depth - 1) if sign == "X" else sign for sign in form)


def mutated(random, value):
    """A copy in which some members are gone, renamed, wrapped, swapped or replaced."""
    root = [deepcopy(value)]
    for _ in range(random.choice([1, 1, 2, 4])):
        places = list(_places(root))
        (holder, key), (other, other_key) = random.choice(places), random.choice(places)
        match random.randrange(9):
            case 0 if holder is not root:
                del holder[key]
            case 1 if isinstance(holder, dict):
                holder[random.choice([odd_text(random), str(other_key)])] = holder.pop(key)
            case 2:
                holder[key] = random.choice([[holder[key]], {odd_text(random): holder[key]}])
            case 3:
                holder[key] = deepcopy(other[other_key])
            case 4 if isinstance(holder[key], str):
                holder[key] += odd_text(random)
            case 5 | 6:
                holder[key] = odd_text(random)
            case _:
                holder[key] = deepcopy(random.choice(_OTHERS))
    return root[0]


def damaged(random, data):
    """The bytes with a stretch cut out or replaced, often where a value begins."""
    start = random.randrange(len(data) + 1)
    if random.random() < 0.5:
        start = data.find(b": ", start) + 2
    rest = data[start:]
    rests = [rest, rest[1:], rest[20:], b"", rest[max(rest.find(b"\n"), 0) :]]
    return data[:start] + random.choice(_SNIPPETS) + random.choice(rests)


def spoilt(random, value, write=json.dumps):
    """The value's text as bytes, with a fault in its members or, less often, in its syntax."""
    if random.random() < 0.25:
        return damaged(random, write(value).encode())
    return json.dumps(mutated(random, value)).encode()


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
