"""Finds reads whose arguments stood in an earlier call, and writes the rules that would have known them."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from itertools import islice, product
from typing import NamedTuple, TypeAlias

from toolstash.advice.history import History, PastCall
from toolstash.definitions import limits
from toolstash.definitions.jsontext import Json, JsonObject, as_text, encode
from toolstash.rules.expressions import path_to
from toolstash.rules.snapshots import Snapshot

# A pattern of fewer people or conversations is somebody's habit.
LEAST_ASKERS = 3
LONGEST_GAP = 600
_NEWEST_CALLS = 3_000
_CALLS_BACK = 30
_PLACES_OF_A_VALUE = 4
_RULES_OF_A_PAIR = 64

# Member names, with None for each element of a list.
Path: TypeAlias = tuple[str | None, ...]


class _Place(NamedTuple):
    """Where a value stands in a call. `result.orders[2].id` has the element `result.orders[]`."""

    # The path to the innermost list element that holds it, and which element that is. Empty outside lists.
    element: Path
    numbers: tuple[int, ...]
    # From that element on, or from the top if there is none.
    path: Path


class _Source(NamedTuple):
    """Where an argument comes from: a path in the element or outside it, or else the JSON of a constant."""

    argument: str
    path: Path = ()
    is_in_element: bool = False
    constant: str = ""


class _Shape(NamedTuple):
    """A rule before it is written: the list that it goes through, if any, and each argument's source."""

    element: Path
    sources: tuple[_Source, ...]


class Pattern(NamedTuple):
    after: str
    # As an agent file has it.
    rule: JsonObject


def find_patterns(snapshot: Snapshot, history: History, targets: Collection[str]) -> list[Pattern]:
    """For each tool and each target that follows it, the rule that explains the most of its calls."""
    explained: dict[tuple[str, str], Counter[_Shape]] = defaultdict(Counter)
    askers: dict[tuple[str, str, _Shape], set[object]] = defaultdict(set)
    for earlier, places, call in _pairs(snapshot, history, targets):
        defaults = snapshot.plans[call.tool].schema.with_defaults({})
        given = (call.whole_arguments or {}).items()
        chosen = {name: value for name, value in given if (name, value) not in defaults.items()}
        for shape in islice(_shapes(chosen, places), _RULES_OF_A_PAIR):
            explained[earlier.tool, call.tool][shape] += 1
            askers[earlier.tool, call.tool, shape].add(call.asker)
    patterns = []
    for (after, tool), counts in explained.items():
        if common := [shape for shape in counts if len(askers[after, tool, shape]) >= LEAST_ASKERS]:
            best = min(common, key=lambda shape: (-counts[shape], _oddness(shape)))
            patterns.append(Pattern(after, _rule(tool, best)))
    return patterns


def _pairs(
    snapshot: Snapshot, history: History, targets: Collection[str]
) -> Iterator[tuple[PastCall, dict[str, list[_Place]], PastCall]]:
    """Each call of a target, with the same asker's latest call of each tool, and what stood in that."""
    by_asker: dict[object, list[PastCall]] = defaultdict(list)
    for call in history.calls[-_NEWEST_CALLS:]:
        if call.tool in snapshot.tools and call.whole_arguments is not None and not call.failed:
            by_asker[call.asker].append(call)
    for calls in by_asker.values():
        recent: deque[PastCall] = deque(maxlen=_CALLS_BACK)
        places: dict[str, dict[str, list[_Place]]] = {}
        for call in calls:
            latest = {each.tool: each for each in recent if 0 <= call.began - each.ended <= LONGEST_GAP}
            recent.append(call)
            if call.tool not in targets:
                continue
            for earlier in latest.values():
                # A repeat is for reuse to answer.
                if (earlier.tool, earlier.whole_arguments) != (call.tool, call.whole_arguments):
                    if earlier.id not in places:
                        places[earlier.id] = _places_of_values(earlier)
                    yield earlier, places[earlier.id], call


def _places_of_values(call: PastCall) -> dict[str, list[_Place]]:
    found: dict[str, list[_Place]] = defaultdict(list)
    unseen = deque([({"arguments": call.whole_arguments, "result": call.known_result()}, _Place((), (), ()))])
    while unseen:
        value: Json
        value, place = unseen.popleft()
        if isinstance(value, dict):
            unseen += ((member, place._replace(path=(*place.path, name))) for name, member in value.items())
        elif isinstance(value, list):
            element = (*place.element, *place.path, None)
            for number, member in enumerate(value[: limits.RULE_PREFETCHES]):
                unseen.append((member, _Place(element, (*place.numbers, number), ())))
        elif _can_name_something(value):
            found[as_text(value)].append(place)
    return found


def _can_name_something(value: Json) -> bool:
    return not (value is None or value == "" or isinstance(value, bool | dict | list))


def _shapes(arguments: JsonObject, places: dict[str, list[_Place]]) -> Iterator[_Shape]:
    """Each way in which one element of one list, and what is outside all lists, could give the arguments."""
    found = {
        name: places.get(as_text(value), []) if _can_name_something(value) else []
        for name, value in sorted(arguments.items())
    }
    # The argument that stands in the fewest elements is the one that tells them apart.
    rarest_first = sorted(found.values(), key=len)
    elements = dict.fromkeys((each.element, each.numbers) for places in rarest_first for each in places)
    seen = set()
    for element, numbers in elements:
        choices = [_sources(name, arguments[name], found[name], element, numbers) for name in found]
        for sources in islice(product(*choices), _RULES_OF_A_PAIR):
            shape = _Shape(element, sources)
            uses_element = any(each.is_in_element for each in sources) or not element
            if uses_element and not all(each.constant for each in sources) and shape not in seen:
                seen.add(shape)
                yield shape


def _sources(
    name: str, value: Json, places: list[_Place], element: Path, numbers: tuple[int, ...]
) -> list[_Source]:
    within_reach = [each for each in places if (each.element, each.numbers) in ((element, numbers), ((), ()))]
    sources = [_Source(name, each.path, bool(each.element)) for each in within_reach[:_PLACES_OF_A_VALUE]]
    return sources or [_Source(name, constant=encode(value))]


def _oddness(shape: _Shape) -> tuple[int, int, int]:
    """Of rules that explain as much, the likeliest has the arguments' own names, and short paths."""
    unlike = stray_ids = steps = 0
    for source in shape.sources:
        wanted, field = source.argument.casefold(), str(source.path[-1:] and source.path[-1]).casefold()
        is_alike = wanted.endswith(field)
        unlike += not is_alike
        # An `id` is often equal by chance to a number that counts the same things.
        stray_ids += field == "id" and not is_alike
        steps += len(source.path) + source.is_in_element * len(shape.element)
    return unlike, stray_ids, steps


def _rule(tool: str, shape: _Shape) -> JsonObject:
    if not shape.element:
        return {"tool": tool, "arguments": _object_of(shape.sources)}
    own = [each for each in shape.sources if each.is_in_element or each.constant]
    rule = {"tool": tool, "arguments": f"{path_to(shape.element)}.{_object_of(own)}"}
    if common := [each for each in shape.sources if each not in own]:
        rule["with"] = _object_of(common)
    return rule


def _object_of(sources: Collection[_Source]) -> str:
    members = []
    for source in sources:
        literal = source.constant.replace("`", r"\`")
        value = f"`{literal}`" if literal else path_to(source.path)
        members.append(f"{path_to([source.argument])}: {value}")
    return "{" + ", ".join(members) + "}"
