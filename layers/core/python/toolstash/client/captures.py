"""All that a function's result may depend on beside its arguments: its code, and what that code holds.

What it *captures* (a closure, an object, a default) may differ between two functions with the same code, so
none of that is left out: it counts by value, or else stands for itself in this process. A *global* is one
for the whole process, and is usually the data or the way to it, so only its code and its constants count.
"""

import dataclasses
import inspect
import logging
import os
import re
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import cached_property, partial, partialmethod
from importlib.util import resolve_name
from numbers import Number
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from toolstash.client.code import (
    digest_of,
    globals_used,
    hashed,
    imports_in,
    is_installed,
    is_source_of_program,
    names_changed,
    names_used,
)

_CONSTANTS = (NoneType, str, bytes, Number, UUID, date, time, timedelta, tzinfo, PurePath, range)
_COMPARABLE = (*_CONSTANTS, Enum, type, FunctionType, MethodType, partial, re.Pattern, logging.Logger)
_MAPPINGS = (dict, MappingProxyType)
_CONTAINERS = (*_MAPPINGS, tuple, frozenset, list, set, deque, bytearray)
# Their classes keep nothing that an object's attributes and items don't show.
_PLAIN_MODULES = ("abc", "argparse", "collections", "pydantic", "pydantic_settings", "typing")
_PLAIN_BASES = (object, SimpleNamespace, *_CONTAINERS)
# What `abc` and `enum` keep on a class for themselves.
_MACHINERY = ("_abc_impl", "_value2member_map_")
# The types of what pydantic and msgspec hold for a field that has no default.
_NO_DEFAULT = ("PydanticUndefinedType", "NoDefaultType", "UnsetType")
_SETTING_UP = ("__new__", "__init__", "__post_init__", "__setattr__", "__setitem__", "__setstate__")
# Past these it is a store of data, which would take too long to compare for each call.
_MOST_MEMBERS, _MOST_OBJECTS, _DEEPEST = 1_000, 10_000, 24
_THIS_PROCESS = uuid4().hex


class _Token:
    """Stands for one object, and for no later one that gets its address."""

    def __init__(self, value: object) -> None:
        self.text = uuid4().hex
        try:
            weakref.finalize(value, _tokens.pop, id(value), self)
        except TypeError:
            # Its end can't be noticed, so it is kept for as long as a function has its token.
            self._value = value


_tokens: weakref.WeakValueDictionary[int, _Token] = weakref.WeakValueDictionary()


class Names(NamedTuple):
    """The names in the code that a call can reach. That is not `__init__`, or a method that nothing names."""

    used: frozenset[str] = frozenset()
    # Its *working state*, such as a counter or a memo. Compared by value, that would make every call a miss.
    changed: frozenset[str] = frozenset()


class Captures:
    """One look at a function as it is now. `identity` stands for all that can't be compared by value.

    What a look takes in depends on the names that the code uses, and it finds that code only as it goes. So
    it starts from the `known` names of the look before, and is repeated until `names` stays the same.
    """

    def __init__(self, function: Any, identity: str | None, known: Names) -> None:
        self._identity = identity
        self._named, self._working_state = known
        self._package = _package_of(inspect.unwrap(function).__module__)
        self._seen: dict[tuple[int, bool], tuple[int, object]] = {}
        self._depth = 0
        self._functions: list[FunctionType] = []
        self._methods: dict[object, str] = {}
        self._class_of: dict[object, str] = {}
        self.tokens: list[_Token] = []
        self.holds_a_tool = False
        self.digest = hashed([identity, self._form(function, is_captured=True)])
        self.names = self._names(getattr(function, "__func__", function))

    def _names(self, root: FunctionType) -> Names:
        used: set[str] = set()
        changed: frozenset[str] = frozenset()
        left = set(self._functions)

        def is_reached(function: FunctionType) -> bool:
            method = self._methods.get(function)
            if method is None or function is root or method in used:
                return True
            return method.startswith("__") and method not in _SETTING_UP

        while reached := set(filter(is_reached, left)):
            left -= reached
            for each in reached:
                used.update(names_used(each.__code__))
                # What a method changes of its own object says nothing of another class's objects.
                owner = self._class_of.get(each, "")
                changed |= {name.replace("self.", f"{owner}.") for name in names_changed(each.__code__)}
        return Names(frozenset(used), changed)

    def _form(self, value: Any, is_captured: bool) -> Any:
        """Plain data, which is equal only for values that a function couldn't tell apart."""
        kind = type(value)
        if issubclass(kind, Enum):
            return kind.__qualname__, value.name, self._form(value.value, is_captured)
        if issubclass(kind, _CONSTANTS):
            return self._of_constant(value, is_captured)
        if seen := self._seen.get((id(value), is_captured)):
            return "as before", seen[0]
        if self._depth > _DEEPEST or len(self._seen) > _MOST_OBJECTS:
            return self._itself(value, is_captured)
        self._seen[id(value), is_captured] = len(self._seen), value
        self._depth += 1
        form = self._of_compound(value, is_captured)
        self._depth -= 1
        return form

    def _of_constant(self, value: Any, is_captured: bool) -> Any:
        kind = type(value)
        if kind is int:
            # Python refuses to write a very long one in decimal.
            return hex(value)
        if _package_of(kind.__module__) in sys.stdlib_module_names:
            return repr(value)
        # A subclass may hide its value, as one for secrets does. It can't hide it from a copy.
        return kind.__qualname__, repr(value), self._form(value.__reduce_ex__(4)[1:3], is_captured)

    def _of_compound(self, value: Any, is_captured: bool) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._of_function(value, is_captured)
        if issubclass(kind, type):
            return self._of_class(value, is_captured)
        if issubclass(kind, MethodType | BuiltinMethodType):
            function = getattr(value, "__func__", value.__name__)
            return self._forms([function, value.__self__], is_captured)
        if issubclass(kind, partial | partialmethod):
            return self._forms([value.func, value.args, *value.keywords.items()], is_captured=True)
        if issubclass(kind, property):
            return self._form(value.fget, is_captured)
        if issubclass(kind, cached_property):
            return self._form(value.func, is_captured)
        if issubclass(kind, staticmethod | classmethod):
            return self._form(value.__func__, is_captured)
        if issubclass(kind, re.Pattern):
            return value.pattern, value.flags
        if kind is ModuleType and is_captured and self._is_own(value.__name__):
            named = sorted(self._named)
            return value.__name__, self._of_globals(vars(value), named, named)
        if issubclass(kind, ModuleType | logging.Logger):
            return kind.__name__, vars(value).get("__name__"), vars(value).get("name")
        return self._of_object(value, is_captured)

    def _of_function(self, function: FunctionType, is_captured: bool) -> Any:
        code, wrapped = function.__code__, vars(function).get("__wrapped__")
        # Not `__module__`, which a decorator's wrapper takes from what it wraps.
        module = function.__globals__.get("__name__", "")
        self.holds_a_tool |= module.startswith("toolstash.client")
        is_own = self._is_own(module)
        # A dataclass's `__init__` and `__repr__` hold only Python's own machinery.
        is_generated = function.__name__ == "__repr__" or code.co_qualname.startswith("__create_fn__")
        holds_captures = (is_own or is_captured) and not is_generated
        form = [self._of_defaults(function, holds_captures), self._form(wrapped, is_captured)]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                if name in self._working_state and isinstance(cell.cell_contents, _CONSTANTS):
                    form.append(self._itself(cell, holds_captures))
                elif name in self._working_state:
                    form.append(self._of_changed(cell.cell_contents, holds_captures))
                elif name != "__class__":
                    form.append(self._form(cell.cell_contents, holds_captures))
        if not is_own:
            return module, code.co_qualname, form
        self._functions.append(function)
        for name in sorted(self._named.intersection(vars(function))):
            if self._is_working_state(FunctionType, name, vars(function)[name]):
                form.append(self._itself(function, is_captured))
            else:
                form.append((name, self._form(vars(function)[name], is_captured)))
        named = self._of_globals(function.__globals__, globals_used(code), names_used(code))
        return digest_of(code), form, named, self._of_imports(function)

    def _of_imports(self, function: FunctionType) -> Any:
        """What it imports of the program as it runs. Until that is loaded, nobody knows what it says."""
        forms: list[Any] = []
        named = names_used(function.__code__)
        for written, members in imports_in(function.__code__):
            try:
                name = resolve_name(written, function.__globals__.get("__package__"))
            except ImportError:
                continue
            package = _package_of(name)
            if not (self._is_own(package) if package in sys.modules else is_source_of_program(package)):
                continue
            module = sys.modules.get(name)
            if module and all(member in vars(module) for member in members):
                forms.append(self._of_globals(vars(module), named, named))
            else:
                forms.append((_THIS_PROCESS, os.getpid()))
        return forms

    def _of_defaults(self, function: FunctionType, is_captured: bool) -> Any:
        named = function.__kwdefaults__ or {}
        forms: list[Any] = [*named]
        for default in (*(function.__defaults__ or ()), *named.values()):
            if type(default) is object:
                # A module's `MISSING = object()` means the same in every process.
                names = [name for name, each in function.__globals__.copy().items() if each is default]
                forms.append(names or self._itself(default, is_captured))
            else:
                forms.append(self._form(default, is_captured))
        return forms

    def _of_changed(self, value: Any, is_captured: bool) -> Any:
        """Working state. `db.add(row)` makes `db` pass for that, so an object's attributes still count."""
        if issubclass(type(value), _CONTAINERS):
            return self._itself(value, is_captured)
        return self._itself(value, is_captured), self._form(value, is_captured)

    def _of_globals(
        self, namespace: dict[str, Any], names: Iterable[str], named: Sequence[str], depth: int = 3
    ) -> Any:
        """In one of the program's modules, all that is `named` may be a global: `taxes.VAT`."""
        forms = []
        for name in names:
            if name in self._working_state or (value := namespace.get(name)) is None:
                continue
            if type(value) is ModuleType and self._is_own(value.__name__) and depth:
                forms.append(self._of_globals(vars(value), named, named, depth - 1))
            elif form := self._form(value, is_captured=False):
                forms.append((name, form))
        return forms

    def _of_class(self, kind: type, is_captured: bool) -> Any:
        form: list[Any] = [kind.__qualname__]
        for base in (each for each in kind.__mro__ if self._is_own(each.__module__)):
            form += self._forms(_defaults_of_fields(base), is_captured=True)
            for name, member in list(vars(base).items()):
                if name == "__new__":
                    member = getattr(member, "__func__", member)
                if type(member) is FunctionType:
                    for method in (member, inspect.unwrap(member)):
                        self._methods[method], self._class_of[method] = name, base.__qualname__
                elif name.startswith("__") or name in _MACHINERY or _is_field(member):
                    continue
                if self._is_working_state(kind, name, member):
                    form.append(self._itself(base, is_captured))
                else:
                    form.append((name, self._form(member, is_captured)))
        return form if self._is_own(kind.__module__) else [kind.__module__, *form]

    def _of_object(self, value: Any, is_captured: bool) -> Any:
        kind = type(value)
        self.holds_a_tool |= kind.__module__.startswith("toolstash.client")
        if kind.__name__ == "_lru_cache_wrapper":
            return self._form(value.__wrapped__, is_captured)
        is_plain = self._is_plain(kind)
        if not (is_plain or self._is_own(kind.__module__)):
            return self._itself(value, is_captured)
        form = [self._form(kind, is_captured), self._of_attributes(value, is_captured)]
        if issubclass(kind, _CONTAINERS):
            form.append(self._of_members(value, is_captured))
        if not is_plain or self._has_working_state(value):
            form.append(self._itself(value, is_captured))
        return form

    def _has_working_state(self, value: Any) -> bool:
        return any(self._is_working_state(type(value), *each) for each in _attributes(value).items())

    def _is_working_state(self, kind: type, name: str, member: Any) -> bool:
        """Text is no counter or memo, and may well say whom the object is for."""
        if not self._working_state or issubclass(type(member), str):
            return False
        owners = ("", *(base.__qualname__ for base in kind.__mro__))
        return any(f"{owner}.{name}" in self._working_state for owner in owners)

    def _of_attributes(self, value: Any, is_captured: bool) -> Any:
        attributes = _attributes(value)
        kinds = map(type, attributes.values())
        is_connected = not all(issubclass(kind, _COMPARABLE) or self._is_plain(kind) for kind in kinds)
        forms = []
        for name, member in sorted(attributes.items()):
            if self._is_working_state(type(value), name, member):
                continue
            # Beside a connection stand its queues and logs, which change all the time.
            is_aside = is_connected and name not in self._named and not name.startswith("__")
            if not is_aside or issubclass(type(member), (*_COMPARABLE, tuple, frozenset)):
                forms.append((name, self._form(member, is_captured)))
            elif self._is_plain(type(value)):
                # Any other object stands for itself, with all that it has.
                forms.append((name, self._itself(member, is_captured)))
        return forms

    def _of_members(self, container: Any, is_captured: bool) -> Any:
        if len(container) > _MOST_MEMBERS:
            return self._itself(container, is_captured)
        is_mapping = isinstance(container, _MAPPINGS)
        members = list(container.values() if is_mapping else container)
        if not (is_captured or isinstance(container, tuple | frozenset)):
            # Of a global's data only the code counts, as in a table of handlers.
            return self._forms(filter(callable, members), is_captured)
        forms = self._forms(members, is_captured)
        if isinstance(container, set | frozenset):
            return sorted(map(repr, forms))
        if is_mapping:
            return self._forms(list(container), is_captured), forms
        return forms

    def _forms(self, values: Iterable[Any], is_captured: bool) -> list[Any]:
        return [self._form(each, is_captured) for each in values]

    def _itself(self, value: Any, is_captured: bool) -> Any:
        """A form that only this very object has. A global needs none, nor what `identity` stands for."""
        if not is_captured or self._identity is not None:
            return None
        token = _tokens.get(id(value)) or _tokens.setdefault(id(value), _Token(value))
        self.tokens.append(token)
        # A forked process has its parent's tokens, and objects of its own.
        return token.text, os.getpid()

    def _is_own(self, module: str | None) -> bool:
        """Whether a module is the program's, which may itself be installed as a library is."""
        return _package_of(module) == self._package or not is_installed(module or "")

    def _is_plain(self, kind: type) -> bool:
        """Whether its objects are no more than their attributes and items."""
        if dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__"):
            return True
        others = (base.__module__ for base in kind.__mro__ if base not in _PLAIN_BASES)
        is_plain = all(self._is_own(module) or _package_of(module) in _PLAIN_MODULES for module in others)
        return is_plain and kind is not object


def _package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_field(member: object) -> bool:
    """Whether it is Python's own way to an object's slot, or to a member of a named tuple."""
    return type(member).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter")


def _defaults_of_fields(kind: type) -> list[Any]:
    """Those that pydantic and msgspec take out of a class's body."""
    body = vars(kind)
    defaults = [getattr(each, "factory", each) for each in getattr(kind, "__struct_defaults__", ())]
    for name, field in (body.get("__pydantic_fields__", {}) | body.get("__private_attributes__", {})).items():
        defaults += [name, field.default, field.default_factory]
    return [each for each in defaults if type(each).__name__ not in _NO_DEFAULT]


def _attributes(value: Any) -> dict[str, Any]:
    """Those in its `__dict__` and in its slots, read without running any of its code."""
    found = {}
    with suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        for name, slot in list(vars(base).items()):
            if type(slot) is MemberDescriptorType and name not in ("__dict__", "__weakref__"):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found
