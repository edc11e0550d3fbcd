"""Generated calls. Many repeat a recent one, or nearly do, since that is where a cache goes wrong."""

from typing import NamedTuple

from tests.differential.book import READS, WRITES, exactly

OWNERS = ("ada", "bo")
_SCALARS = [
    *(None, None, True, False, 0, 1, 2, 1.0, 2.0, -0.0, -0.5, 1e-7, 1e22, 2**63),
    *("", "2", "null", " é漢😀\n", "{id}", "${scope:person}", '{"z": 1}'),
]
_NAMES = ["z", "y", "a", "10", "9", "", "_refresh", "$ref", "__proto__"]


class Asked(NamedTuple):
    tool: str
    arguments: dict


class Turn(NamedTuple):
    """Calls to one owner's book."""

    owner: str
    calls: list


def turns(random):
    """Each pattern once, on random arguments and in random order. Some turns join several."""
    patterns = [
        *(_again_and_after_a_write(random, read) for read in READS),
        *(_there_and_back(random, write) for write in WRITES),
        *(
            _nearly_again(random, "search_contacts", change)
            for change in (_reordered, _as_floats, _without_nulls)
        ),
        *(_nearly_again(random, "update_contact", change) for change in (_as_floats, _without_nulls)),
    ]
    random.shuffle(patterns)
    made = []
    for calls in patterns:
        owner = random.choice(OWNERS)
        if made and made[-1].owner == owner:
            made[-1].calls.extend(calls)
        else:
            made.append(Turn(owner, calls))
    # Last, both ask the same, with no write between them.
    same = [_new(random, read) for read in READS]
    return made + [Turn(owner, same) for owner in OWNERS]


def _again_and_after_a_write(random, tool):
    read, write = _new(random, tool), _new(random, random.choice(WRITES))
    write.arguments["id"] = read.arguments.get("id", "a")
    return [read, read, read, write, read]


def _there_and_back(random, tool):
    first = second = _new(random, tool)
    while second == first:
        second = Asked(tool, _new(random, tool).arguments | {"id": first.arguments["id"]})
    return [first, second, first]


def _nearly_again(random, tool, change):
    """Two calls with one kind of difference, which a careless comparison would pass over."""
    while True:
        first = _new(random, tool)
        second = {name: change(value) for name, value in first.arguments.items()}
        if exactly(second) != exactly(first.arguments):
            return [first, Asked(tool, second)]


def _new(random, tool):
    arguments = {"id": random.choice("abc")}
    match tool:
        case "search_contacts":
            names = random.sample(["priority", "age"], 2)
            arguments = {"sort": {name: random.choice([1, -1]) for name in names}}
            if random.random() < 0.6:
                arguments["options"] = _object(random)
        case "update_contact":
            fields = {"city": random.choice(["Bergen", None]), "vip": random.choice([False, None])}
            fields["custom"] = _object(random)
            arguments["changes"] = {name: value for name, value in fields.items() if random.random() < 0.6}
        case "set_status":
            arguments["status"] = random.choice(["away", "online", "out & about", "a+b%20", "2.0"])
        case "add_note":
            arguments["note"] = _object(random)
    return Asked(tool, arguments)


def _object(random, depth=0):
    return {name: _value(random, depth + 1) for name in random.sample(_NAMES, random.randint(1, 3))}


def _value(random, depth):
    match random.randrange(5) if depth < 3 else None:
        case 0:
            return _object(random, depth)
        case 1:
            return [_value(random, depth + 1) for _ in range(random.randrange(3))]
    return random.choice(_SCALARS)


def _reordered(value):
    if isinstance(value, dict):
        return {name: _reordered(value[name]) for name in reversed(value)}
    return value


def _as_floats(value):
    if isinstance(value, dict):
        return {name: _as_floats(member) for name, member in value.items()}
    return float(value) if type(value) is int and abs(value) < 10 else value


def _without_nulls(value):
    if isinstance(value, dict):
        return {name: _without_nulls(member) for name, member in value.items() if member is not None}
    return value
