"""Why a request's body or query was refused. No finding quotes a value, which may be a secret."""

from itertools import islice

from toolstash.definitions.base import Model
from toolstash.definitions.faults import Fault, faults
from toolstash.definitions.findings import Finding
from toolstash.definitions.jsontext import Json
from toolstash.definitions.wording import count, either
from toolstash.services.auth.principal import LABEL_PATTERN

_TYPES = {
    str: "a valid string",
    int: "a valid integer",
    float: "a valid number",
    bool: "a valid boolean",
    list: "a valid list",
    dict: "a JSON object",
}


def findings(form: type[Model], value: Json) -> list[Finding]:
    return [
        Finding(tuple(step[:80] if isinstance(step, str) else step for step in fault.place), _message(fault))
        for fault in islice(faults(form, value), 10)
    ]


def _message(fault: Fault) -> str:
    wanted, unit = fault.wanted, "character" if isinstance(fault.given, str) else "item"
    match fault.rule:
        case "unknown":
            return "is not a known field"
        case "missing":
            return "is required"
        case "type":
            return f"must be {either([_TYPES[each] for each in wanted])}"
        case "choice":
            return f"must be {either([repr(each) for each in wanted])}"
        case ">=" | "<=":
            return f"must be {'greater' if fault.rule == '>=' else 'less'} than or equal to {wanted}"
        case "length >=" | "length <=":
            return f"must have at {'least' if fault.rule == 'length >=' else 'most'} {count(wanted, unit)}"
        case "pattern" if wanted == LABEL_PATTERN:
            return "must have 1 to 256 characters, and no control characters"
        case "pattern":
            return f"must match pattern '{wanted}'"
    return str(wanted)
