"""What a function's bytecode says: its digest, the names that it uses, and the names that it changes."""

import dis
import hashlib
import sys
import sysconfig
from functools import lru_cache
from importlib.util import find_spec
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

_CHANGING_METHODS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "move_to_end"}
    | {"pop", "popitem", "popleft", "remove", "setdefault", "update"}
)
_LOOKUPS = ("LOAD_ATTR", "LOAD_METHOD")


class Import(NamedTuple):
    # With its leading dots, if it is relative.
    module: str
    members: tuple[str, ...]


def hashed(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


@lru_cache(maxsize=4096)
def digest_of(code: CodeType) -> str:
    """The same in every process of one Python version, wherever in its file the code stands."""
    return hashed(_form(code))


def _form(value: Any) -> Any:
    """Without file names, line numbers and the order of sets."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_exceptiontable, names, _form(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    if isinstance(value, frozenset):
        return sorted(repr(_form(each)) for each in value)
    return value


@lru_cache(maxsize=4096)
def names_used(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that it names, also in the functions that are defined inside it."""
    inner = (name for each in _inner(code) for name in names_used(each))
    return tuple(dict.fromkeys((*code.co_names, *inner)))


@lru_cache(maxsize=4096)
def globals_used(code: CodeType) -> tuple[str, ...]:
    own = (step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    inner = (name for each in _inner(code) for name in globals_used(each))
    return tuple(dict.fromkeys((*own, *inner)))


@lru_cache(maxsize=4096)
def imports_in(code: CodeType) -> tuple[Import, ...]:
    """The import statements in its body."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    own = (
        Import("." * level.argval + step.argval, members.argval or ())
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    )
    return (*own, *(found for each in _inner(code) for found in imports_in(each)))


@lru_cache(maxsize=4096)
def names_changed(code: CodeType, outer: frozenset[str] | None = None) -> frozenset[str]:
    """The variables and attributes that outlive a call, and that this code plainly changes.

    `runs.append(1)` gives `runs`, `self.count += 1` gives `self.count`, and `self.memo[key] = 1` `self.memo`.
    Another object's attribute, as in `stats.count += 1`, gives `.count`.
    `outer` has those of the enclosing function's variables that outlive its call.
    """
    lasting = frozenset({*code.co_freevars, "self", "cls"})
    if outer is not None:
        lasting &= outer
    changed = set()
    # The steps of `self.memo[key]` all begin at one place in the source, and `key` begins at another.
    holders: dict[tuple[int | None, int | None], str] = {}
    for before, step in pairwise(dis.get_instructions(code)):
        assert step.positions
        place, kind, name = (step.positions.lineno, step.positions.col_offset), step.opname, step.argval
        if before.opname.count("FAST") == 2 and before.argval[1] in lasting:
            # Python 3.13 joins two steps on variables into one, and the second loses its place.
            holders[place] = before.argval[1]
        if kind == "LOAD_GLOBAL" or (kind.startswith(("LOAD_FAST", "LOAD_DEREF")) and name in lasting):
            holders[place] = name
        elif kind == "STORE_GLOBAL" or (kind == "STORE_DEREF" and name in lasting):
            changed.add(name)
        elif place not in holders:
            continue
        elif kind == "STORE_ATTR":
            changed.add(_attribute(holders[place], name))
        elif kind in ("STORE_SUBSCR", "DELETE_SUBSCR") or (kind in _LOOKUPS and name in _CHANGING_METHODS):
            changed.add(holders[place])
        elif kind in _LOOKUPS:
            holders[place] = _attribute(holders[place], name)
    return frozenset(changed.union(*(names_changed(each, lasting) for each in _inner(code))))


def _attribute(holder: str, name: str) -> str:
    return f"self.{name}" if holder in ("self", "cls") else f".{name}"


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


@lru_cache(maxsize=4096)
def is_installed(module: str) -> bool:
    """Whether a module is part of Python or of a library, and not of the program."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or package == "toolstash":
        return package in (*sys.stdlib_module_names, "toolstash")
    if module == "__main__":
        return False
    return _is_in_a_library(file)


@lru_cache(maxsize=4096)
def is_source_of_program(package: str) -> bool:
    """Whether importing a package that isn't loaded yet would bring code of the program's own."""
    if package in sys.stdlib_module_names or not (spec := find_spec(package)):
        return False
    return not all(map(_is_in_a_library, spec.submodule_search_locations or [spec.origin or ""]))


def _is_in_a_library(file: str) -> bool:
    return file.startswith(sysconfig.get_path("stdlib")) or "site-packages" in file or "dist-packages" in file
