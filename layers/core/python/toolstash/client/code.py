"""Digests of a function's code and closure, the same in every process that runs the same Python version."""

import dataclasses
import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from enum import Enum
from functools import lru_cache
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any
from uuid import UUID

_CONSTANTS = (str, bytes, Number, Enum, UUID, date, PurePath)
_DEEPEST = 4


def digest_of(function: FunctionType, *more: str) -> str:
    """Covers its decorators, and the functions of its own module that it names, and those that they name.

    It is of the code that has been loaded, since the file may have changed since, or not exist.
    """
    return _hashed([[_digest(each.__code__) for each in _with_helpers(function)], more])


def digest_of_captured(function: Any) -> str:
    """Of the constants in its closure and its helpers', and in a bound method's object.

    Functions that a factory makes for different users have the same code, and must not share results.
    """
    functions = _with_helpers(getattr(function, "__func__", function))
    captured = [getattr(function, "__self__", None), *(cell for each in functions for cell in _closure(each))]
    return _hashed([_constants_in(each, _DEEPEST) for each in captured])


def _constants_in(value: Any, depth: int) -> Any:
    """Lists, dicts and other objects are left out: they are the data, or the means of reaching it."""
    if isinstance(value, _CONSTANTS):
        return repr(value)
    if not depth or isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        value = tuple(getattr(value, field.name, None) for field in dataclasses.fields(value))
    elif hasattr(type(value), "__pydantic_fields__"):
        value = tuple(vars(value).values())
    if isinstance(value, tuple | frozenset):
        members = [repr(_constants_in(each, depth - 1)) for each in value]
        return sorted(members) if isinstance(value, frozenset) else members
    return None


def _hashed(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _with_helpers(function: FunctionType) -> list[FunctionType]:
    module, found = inspect.unwrap(function).__module__, [function]
    for each in found:
        for named in _named_by(each):
            is_own = inspect.isfunction(named) and named.__module__ == module
            if is_own and named not in found:
                found.append(named)
    return found


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def _named_by(function: FunctionType) -> Iterator[Any]:
    named = [function.__globals__.get(name) for name in _names(function.__code__)]
    for each in (function, *named, *_closure(function)):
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
    return _hashed(_form(code))


def _form(value: Any) -> Any:
    """Without file names, line numbers and the order of sets."""
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_exceptiontable, names, _form(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    return sorted(repr(_form(each)) for each in value) if isinstance(value, frozenset) else value
