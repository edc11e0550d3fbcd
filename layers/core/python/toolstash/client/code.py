"""A digest of a function's code, which is the same in every process that runs the same Python version."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any


def digest_of(function: FunctionType, *more: str) -> str:
    """Covers its decorators, and the functions of its own module that it names, and those that they name.

    It is of the code that has been loaded, since the file may have changed since, or not exist.
    """
    module, found = inspect.unwrap(function).__module__, [function]
    for each in found:
        for named in _named_by(each):
            is_own = inspect.isfunction(named) and named.__module__ == module
            if is_own and named not in found:
                found.append(named)
    return hashlib.sha256(repr([[_digest(each.__code__) for each in found], more]).encode()).hexdigest()[:32]


def _named_by(function: FunctionType) -> Iterator[Any]:
    named = [function.__globals__.get(name) for name in _names(function.__code__)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            named.append(cell.cell_contents)
    for each in (function, *named):
        yield each
        if callable(each) and not isinstance(each, type):
            # What `functools.cache` and its like wrap.
            yield inspect.getattr_static(each, "__wrapped__", None)


@lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return (*code.co_names, *inner)


@lru_cache(maxsize=4096)
def _digest(code: CodeType) -> str:
    return hashlib.sha256(repr(_form(code)).encode()).hexdigest()


def _form(value: Any) -> Any:
    """Without file names, line numbers and the order of sets."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_exceptiontable, names, _form(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    return sorted(repr(_form(each)) for each in value) if isinstance(value, frozenset) else value
